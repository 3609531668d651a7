"""Commands for tools, reminders and skills."""
