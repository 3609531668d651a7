"""Deleting memories, together with everything that was derived from them."""
