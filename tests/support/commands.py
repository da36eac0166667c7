"""Runs a program as a user would, and holds it to an exit status."""

import json
import os
import shlex
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

TIMEOUT_SECONDS = 900


class Result(NamedTuple):
    status: int
    stdout: str
    stderr: str

    @property
    def json(self) -> Any:
        return json.loads(self.stdout)

    @property
    def output(self) -> str:
        return self.stdout + self.stderr


def run(
    *command: object,
    cwd: Path | None = None,
    env: Mapping[str, object] | None = None,
    status: int = 0,
) -> Result:
    """`env` is added to the test's own environment."""
    words = [str(word) for word in command]
    done = subprocess.run(
        words,
        cwd=cwd,
        env=os.environ | {name: str(value) for name, value in (env or {}).items()},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=TIMEOUT_SECONDS,
    )
    return held_to(status, Result(done.returncode, done.stdout, done.stderr), words)


def held_to(status: int, result: Result, words: list[str]) -> Result:
    transcript = f"$ {shlex.join(words)}\n{result.output}"
    assert result.status == status, transcript
    assert "Traceback (most recent call last)" not in result.output, transcript
    return result
