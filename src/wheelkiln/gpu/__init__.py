"""GPU code, by vendor: the names of targets, what runs where, and the container format."""
