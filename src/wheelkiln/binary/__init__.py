"""Reads ELF files and Windows binaries from a stream."""
