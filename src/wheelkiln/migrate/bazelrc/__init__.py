"""Reads a .bazelrc as Bazel does, and converts it to wheelkiln's configs."""
