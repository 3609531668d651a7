"""A reader for each kind of file. They run in the parser's process only."""
