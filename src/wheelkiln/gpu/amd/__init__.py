"""AMD's GPUs, and the HIP code for them."""
