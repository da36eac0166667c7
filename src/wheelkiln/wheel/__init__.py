"""The wheel format: names and tags, metadata, and reading and writing the ZIP file."""
