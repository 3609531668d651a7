"""What agents remember, and who may know it."""
