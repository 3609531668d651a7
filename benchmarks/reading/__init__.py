"""How fast a long PDF becomes searchable, and whether questions about a book find their passage."""
