"""Commands that set up a channel and steer its conversation."""
