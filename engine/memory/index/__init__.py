"""Vector indexes. They propose candidates and rank nothing."""
