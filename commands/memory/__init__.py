"""Commands that add to memory, show it and make it forget."""
