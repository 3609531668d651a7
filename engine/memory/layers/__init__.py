"""What each layer stores beside a memory's text."""
