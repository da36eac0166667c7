"""Reads a .bazelrc as Bazel does, and says it as configs."""
