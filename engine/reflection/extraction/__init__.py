"""Checking what a model has extracted against its source, and storing it."""
