"""Puts launchers in the place of the binaries that are built on a framework, for any backend.

`joining` is the way in. It asks `binding` which binaries belong to a build, has `launchers`
compile launcher.c for each, and adds the hooks of `pyinstaller`. `wheel.builds` has the model.
"""
