"""Workflows that people have taught, and code that worked."""
