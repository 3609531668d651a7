"""Importing chat history from files."""
