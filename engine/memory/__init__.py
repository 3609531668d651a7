"""Storing, indexing and forgetting what agents remember, and deciding where it is visible."""
