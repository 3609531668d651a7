"""Reading and writing each layer of memory, including what it stores besides a memory's text."""
