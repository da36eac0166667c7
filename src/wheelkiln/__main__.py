"""Runs the command line for `python -m wheelkiln`."""

from wheelkiln.cli import main

raise SystemExit(main())
