"""Reflection: the background jobs that turn talk into the higher layers of memory, one a file."""
