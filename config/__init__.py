"""Settings, and the agents and prompts that ship as data."""
