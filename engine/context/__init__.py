"""Builds an agent's prompt from sections, within a token budget."""
