"""Terms, sentences and language detection, as pure functions."""
