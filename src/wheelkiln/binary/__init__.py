"""Reads libraries and programs from a stream.

`model` says what a binary imports, exports and runs on, and `sections` what it is made of.
`formats` tells ELF, PE and Mach-O apart, and calls the format's reader.
"""
