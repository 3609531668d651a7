"""Commands for role-play and for study."""
