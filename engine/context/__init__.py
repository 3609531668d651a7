"""Prompts within a token budget."""
