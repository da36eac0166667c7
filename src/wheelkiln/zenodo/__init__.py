"""Zenodo support gathers a project's metadata, checks it offline, and deposits releases.

Metadata is gathered by `metadata` from `pyproject`, `citation` and `block`, and checked by `rules`.
It is either written to .zenodo.json, or sent to the records API by `depositor`.
"""
