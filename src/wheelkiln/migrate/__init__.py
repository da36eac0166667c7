"""Brings a project to wheelkiln: `init` and `import-bazelrc`."""
