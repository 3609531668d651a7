"""Patterns that understand English only."""
