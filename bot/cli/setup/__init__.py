"""`coterie init`."""
