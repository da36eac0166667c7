"""Turns a project's targets into a plan: every command of one build, as data.

It goes in three steps. `configuration` decides what is true of the build. `preparation` finds its
sources, compilers and libraries. `compiling` and `linking` then work out options for each file,
which `gnu` and `stacks` spell as commands.

The planner reads files and asks compilers about themselves, but it builds and downloads nothing.
"""
