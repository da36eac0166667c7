"""Builds a CMake subproject, and finds what it has installed."""
