"""Makes a job's wheel or sdist, with whichever backend the project has."""

import sys
from pathlib import Path

from wheelkiln import process
from wheelkiln.errors import ConfigError, WheelkilnError
from wheelkiln.toolchain.interpreter import running_abi
from wheelkiln.workflows import records
from wheelkiln.workflows.job import Job


def make_wheel(job: Job, folder: Path, *, through_build: bool = False) -> Path:
    if job.is_foreign:
        from wheelkiln.workflows import foreign

        wheel = foreign.build_wheel(job, folder)
    elif through_build:
        from wheelkiln.workflows import frontend

        wheel = frontend.build_own(job, "wheel", folder)
    else:
        from wheelkiln.workflows import wheels

        wheel = wheels.build_wheel(job, folder)
    records.write_record(job, wheel)
    return wheel


def make_sdist(job: Job, folder: Path, *, through_build: bool = False) -> Path:
    if job.is_foreign:
        from wheelkiln.workflows import foreign

        return foreign.build_sdist(job, folder)
    if through_build:
        from wheelkiln.workflows import frontend

        return frontend.build_own(job, "sdist", folder)
    from wheelkiln.workflows import sdists

    return sdists.build_sdist(job, folder)


def is_running(version: str) -> bool:
    return f"cp{version.replace('.', '')}" == running_abi()


def wheel_on_python(job: Job, version: str, folder: Path, home: Path) -> Path:
    """Built by this wheelkiln under another Python, whose environment is kept in `home`."""
    from wheelkiln.workflows import environments

    python = sys.executable if is_running(version) else environments.on_python(home, version)
    command = (python, "-P", "-m", "wheelkiln", "-C", job.root, "wheel", "--through-build")
    lines: list[str] = []

    def show(line: str) -> None:
        lines.append(line.rstrip("\n"))
        sys.stderr.write(line)

    arguments = (*job.selection.arguments(), f"--output={folder}")
    status = process.stream((*command, *arguments), show, env=environments.search_path(python))
    if status:
        raise (ConfigError if status == 2 else WheelkilnError)(
            f"The build on Python {version} failed."
        )
    return next(
        Path(line) for line in lines if line.endswith(".whl") and Path(line).parent == folder
    )
