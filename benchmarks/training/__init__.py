"""Whether a studied page is known with recall off, and what the training costs."""
