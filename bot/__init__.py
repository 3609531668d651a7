"""Ways in and out. This layer translates and decides nothing."""
