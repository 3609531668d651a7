"""Whole replies, scored as right or wrong, beside plain retrieval, the whole history and Mem0."""
