"""Reflection's jobs, one in each file."""
