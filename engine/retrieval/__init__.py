"""Finding and ranking the memories that are relevant to a query."""
