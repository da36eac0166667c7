"""Makes a job's wheel or sdist, with whichever backend the project has."""

import sys
from pathlib import Path

from wheelkiln import process
from wheelkiln.errors import ConfigError, WheelkilnError
from wheelkiln.pipeline import record
from wheelkiln.pipeline.cell import Job
from wheelkiln.toolchain.interpreter import running_abi


def make_wheel(job: Job, folder: Path, *, through_build: bool = False) -> Path:
    if job.is_foreign:
        from wheelkiln.pipeline.backends import external

        wheel = external.build_wheel(job, folder)
    elif through_build:
        from wheelkiln.pipeline import frontend

        wheel = frontend.build_own(job, "wheel", folder)
    else:
        from wheelkiln.pipeline import wheels

        wheel = wheels.build_wheel(job, folder)
    record.write_record(job, wheel)
    return wheel


def make_sdist(job: Job, folder: Path, *, through_build: bool = False) -> Path:
    if job.is_foreign:
        from wheelkiln.pipeline.backends import external

        return external.build_sdist(job, folder)
    if through_build:
        from wheelkiln.pipeline import frontend

        return frontend.build_own(job, "sdist", folder)
    from wheelkiln.pipeline import sdists

    return sdists.build_sdist(job, folder)


def is_running(version: str) -> bool:
    return f"cp{version.replace('.', '')}" == running_abi()


def wheel_on_python(job: Job, version: str, folder: Path, home: Path) -> Path:
    """Built by this wheelkiln under another Python, whose environment is kept in `home`."""
    from wheelkiln.toolchain import virtualenvs

    python = sys.executable if is_running(version) else virtualenvs.on_python(home, version)
    command = (python, "-P", "-m", "wheelkiln", "-C", job.root, "wheel", "--through-build")
    lines: list[str] = []

    def show(line: str) -> None:
        lines.append(line.rstrip("\n"))
        sys.stderr.write(line)

    arguments = (*job.selection.arguments(), f"--output={folder}")
    status = process.stream((*command, *arguments), show, env=virtualenvs.search_path(python))
    if status:
        raise (ConfigError if status == 2 else WheelkilnError)(
            f"The build on Python {version} failed."
        )
    return next(
        Path(line) for line in lines if line.endswith(".whl") and Path(line).parent == folder
    )
