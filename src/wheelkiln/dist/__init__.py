"""Packs wheels and sdists."""
