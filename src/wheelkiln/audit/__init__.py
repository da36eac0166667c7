"""Inspects wheels and sdists, whoever built them."""
