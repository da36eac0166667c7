"""Asks a process about its floating-point mode."""

FLUSHES = "import sys; print(sys.float_info.min / 2 == 0)"
