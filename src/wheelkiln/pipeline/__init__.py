"""Turns cells into wheels, by one path: `building` hands them to the project's backend.

A cell is one variant for one Python. `cell` loads and resolves one, and `matrix` lists many.
"""
