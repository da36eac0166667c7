"""The backends that a project may keep, and how each of them is told the settings."""
