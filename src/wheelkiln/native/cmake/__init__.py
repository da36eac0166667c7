"""Builds a vendored project with CMake, and finds what it has installed."""
