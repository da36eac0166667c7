"""Finds CUDA toolkits, and the compilers that work with them."""
