"""Deleting memories, with everything that was made from them."""
