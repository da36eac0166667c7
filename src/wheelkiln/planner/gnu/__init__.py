"""All that the planner knows of gcc's flags, which clang shares, and of the tools for ELF files."""
