"""Takes one version's wheels to an index and to Zenodo."""
