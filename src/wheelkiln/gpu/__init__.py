"""Compute capabilities, and which code runs on which GPU."""
