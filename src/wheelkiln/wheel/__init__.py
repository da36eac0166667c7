"""The wheel format: names and tags, metadata, and reading and writing the ZIP file.

`wheelfile.WheelFile` is an existing wheel that is being read. `model.Wheel` is one to be written.
"""
