"""This package inspects wheels and sdists, whoever built them."""
