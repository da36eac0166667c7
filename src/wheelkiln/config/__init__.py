"""Turns YAML with positions into frozen settings. These names are what other packages use most."""

from wheelkiln.config.project import OWN_BACKEND, Project, load_project
from wheelkiln.config.pyproject import PYPROJECT
from wheelkiln.config.resolve import Settings
from wheelkiln.config.selection import Selection
from wheelkiln.config.targets import Target
from wheelkiln.config.values import texts

__all__ = ["OWN_BACKEND", "PYPROJECT", "Project", "Selection", "Settings", "Target"]
__all__ += ["load_project", "texts"]
