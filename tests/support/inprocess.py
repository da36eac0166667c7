"""A project whose commands run in the test's own process, which saves starting Python."""

import io
import os
from collections.abc import Mapping
from contextlib import chdir, redirect_stderr, redirect_stdout
from unittest import mock

from support.commands import Result, held_to
from support.project import Project
from wheelkiln.cli import main


class InProcessProject(Project):
    """Not for tests of signals, resource limits, imports or what a process remembers."""

    def run(
        self, *arguments: object, env: Mapping[str, object] | None = None, status: int = 0
    ) -> Result:
        words = ["-C", str(self.root), *map(str, arguments)]
        with (
            chdir(self.root),
            mock.patch.dict(os.environ, {name: str(value) for name, value in (env or {}).items()}),
            redirect_stdout(io.StringIO()) as stdout,
            redirect_stderr(io.StringIO()) as stderr,
        ):
            try:
                ended = main(words)
            except SystemExit as stop:  # From argparse.
                ended = stop.code
        result = Result(ended, stdout.getvalue(), stderr.getvalue())
        return held_to(status, result, ["wheelkiln", *words])
