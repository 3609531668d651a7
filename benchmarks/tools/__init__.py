"""Whether the default model picks the right tool, with the right arguments."""
