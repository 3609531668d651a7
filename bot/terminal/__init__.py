"""The terminal gateway."""
