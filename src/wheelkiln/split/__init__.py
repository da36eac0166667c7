"""Splits a wheel that is over a limit into a smaller one and parts, which that requires.

docs/explanation/splitting.md gives the reasons for how it is done.
"""
