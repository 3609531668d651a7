"""Reminders, and the calendar that they make up."""
