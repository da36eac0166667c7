"""Turns YAML with positions into frozen settings."""
