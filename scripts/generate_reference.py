"""Rewrites the reference page and the JSON Schemas from the declarations of the settings."""

from pathlib import Path

from wheelkiln.config.reference import generated_files
from wheelkiln.files import write_if_changed

for name, text in generated_files().items():
    write_if_changed(Path(__file__).parent.parent / name, text)
