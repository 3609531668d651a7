"""The handlers of the dashboard, a module for each part of its menu."""
