"""Zenodo: gathering metadata, judging it offline, keeping .zenodo.json, and deposits."""
