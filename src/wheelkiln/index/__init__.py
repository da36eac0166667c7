"""Package indexes: where an upload goes, what is there already, and the upload itself."""
