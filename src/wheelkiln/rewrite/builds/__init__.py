"""Puts launchers in the place of the binaries that are built on a framework, for any backend.

`joining` is the way in. It asks `binding` which binaries belong to a build, has `launchers`
compile launcher.c for each, and adds the hooks of `pyinstaller`. `sharing` stores the builds' GPU
code once. `wheel.builds` has the model.
"""
