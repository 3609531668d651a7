"""Commands for models, LoRAs and training."""
