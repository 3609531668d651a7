"""Chat commands, each declared once for every gateway."""
