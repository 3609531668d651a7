"""Files that people give the agents: fetching and parsing them, chunking them into passages, and storing those."""
