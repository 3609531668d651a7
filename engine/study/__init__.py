"""Quizzes: writing questions, marking answers, and asking them again when they are due."""
