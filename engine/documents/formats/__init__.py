"""A parser for each file format. They run only in the parser's child process."""
