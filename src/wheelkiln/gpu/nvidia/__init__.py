"""NVIDIA's compute capabilities, which code runs on which GPU, and fatbins."""
