"""Finds ROCm, and a clang that compiles HIP with it."""
