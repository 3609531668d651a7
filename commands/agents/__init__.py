"""Commands that make, change and look into agents."""
