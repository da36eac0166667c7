"""Turns targets and settings into a plan: every command of a build, as data."""
