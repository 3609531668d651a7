"""The tools that come with Coterie."""
