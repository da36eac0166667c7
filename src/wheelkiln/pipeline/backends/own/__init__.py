"""wheelkiln's own backend, which builds the targets of wheelkiln.yaml."""
