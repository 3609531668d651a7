"""From a source to a LoRA that an agent wears."""
