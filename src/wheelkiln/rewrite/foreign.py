"""What `shrink` and `split` share: reading anybody's wheel to rewrite it, and where that goes."""

from calendar import timegm
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from wheelkiln import files
from wheelkiln.errors import ConfigError, Location, WheelkilnError
from wheelkiln.wheel import parts
from wheelkiln.wheel.model import Wheel
from wheelkiln.wheel.record import unhashed_members
from wheelkiln.wheel.wheelfile import WheelFile

_OUTPUT_OPTION = Location("-o")


def refuse_split(wheel: WheelFile) -> None:
    """Raise ConfigError for a split wheel and for a part, since each must match the other."""
    for name, fault in ((parts.LIST_NAME, "is split already"), (parts.MARK_NAME, "is a part")):
        if f"{wheel.dist_info}/{name}" in wheel.members_by_name:
            hint = "Start from the wheel as it was before the split, and split the result."
            raise ConfigError(f"This wheel {fault}.", hint, at=Location(str(wheel.path)))


def choose_target(path: Path, directory: Path, command: str) -> Path:
    """Return where the new wheel goes. Refuse a file as `directory`, and the wheel's own."""
    looks_like_a_file = directory.exists() or directory.suffix == ".whl"
    if not directory.is_dir() and looks_like_a_file:
        hint = "Name a directory. The wheel keeps its file name, which pip reads."
        raise ConfigError(f"{directory} is not a directory.", hint, at=_OUTPUT_OPTION)
    target = directory / path.name
    if target.exists() and target.samefile(path):
        message = f"the result would replace {path}, which {command} never changes."
        raise ConfigError(message, "Name another directory.", at=_OUTPUT_OPTION)
    return target


@contextmanager
def work_directory(output_directory: Path, prefix: str) -> Iterator[Path]:
    """Yield a temporary directory inside the output's, from where a result can be renamed."""
    with ExitStack() as stack:
        try:
            output_directory.mkdir(parents=True, exist_ok=True)
            work = stack.enter_context(files.scratch_directory(output_directory, prefix))
        except OSError as error:
            message = f"cannot write in {output_directory}: {error.strerror}."
            raise WheelkilnError(message, "Name another directory.", at=_OUTPUT_OPTION) from None
        files.remove_abandoned(output_directory)
        yield work


def without_signatures(wheel: Wheel) -> Wheel:
    """Return the wheel without the signatures of its RECORD, which a new RECORD makes void."""
    signatures = unhashed_members(wheel.dist_info)
    members = {name: source for name, source in wheel.members.items() if name not in signatures}
    return wheel._replace(members=members)


def newest_member_time(wheel: WheelFile) -> int:
    """Return the latest time that a member of the wheel has, in seconds since 1970."""
    year, month, *day_and_time = max(member.date_time for member in wheel.members)
    # A ZIP file can state the months 0 to 15, and `timegm` refuses those that do not exist.
    month = min(max(month, 1), 12)
    return timegm((year, month, *day_and_time))
