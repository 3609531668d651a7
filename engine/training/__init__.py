"""Training a LoRA for an agent, from choosing its sources to activating it."""
