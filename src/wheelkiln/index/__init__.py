"""This package uploads files to a package index such as PyPI, and writes static indexes."""
