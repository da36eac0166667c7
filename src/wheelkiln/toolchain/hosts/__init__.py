"""Finds and probes the C and C++ compilers."""
