"""Whether Coterie is fit to leave running: under load and faults, and in its own share of the time."""
