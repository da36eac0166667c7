"""Finds Pythons, and makes environments that have a build's requirements."""
