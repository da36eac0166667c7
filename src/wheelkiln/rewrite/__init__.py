"""Steps from a wheel to a wheel."""
