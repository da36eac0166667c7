"""Converts the extensions of a setup.py that builds them with torch. It is never run."""
