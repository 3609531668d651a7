"""Bringing in chat history from exports and from the platforms themselves, and writing it out again."""
