"""Who speaks next, and the turn."""
