"""Describes and uploads releases."""
