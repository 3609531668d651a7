"""Checks what a model has extracted against its source, and stores it."""
