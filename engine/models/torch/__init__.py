"""Models run by transformers. All of this runs in child processes."""
