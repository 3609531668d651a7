"""Files that people give the agents to read: parsing them, storing their passages, and finding those again."""
