"""What a project's sources say: which files it has, its version, its metadata and its sdist."""
