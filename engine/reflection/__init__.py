"""Background jobs that turn messages into summaries, facts, relations, themes and goals."""
