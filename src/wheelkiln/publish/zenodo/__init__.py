"""Zenodo metadata: gathering it, judging it offline, and keeping .zenodo.json."""
