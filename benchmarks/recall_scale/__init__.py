"""Recall's time, accuracy and memory as a home grows to a million memories."""
