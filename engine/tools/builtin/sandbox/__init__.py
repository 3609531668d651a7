"""Running code that nobody has checked. There is no way round these two sandboxes."""
