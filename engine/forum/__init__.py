"""Decides which agent speaks next, and runs its turn."""
