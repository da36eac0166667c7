"""Plans the call of CMake for a subproject."""
