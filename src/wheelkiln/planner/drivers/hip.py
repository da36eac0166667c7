"""Command lines for HIP sources, which clang compiles."""

from pathlib import Path

from wheelkiln.config import Settings, Target, settings
from wheelkiln.planner.drivers.clang import unit_id
from wheelkiln.planner.drivers.host import Flags, standard
from wheelkiln.planner.sources import Source
from wheelkiln.toolchain.rocm.hipcompilers import Hip


class HipDriver:
    def __init__(self, hip: Hip, resolved: Settings) -> None:
        self._hip, self._settings = hip, resolved

    def command(self, target: Target, source: Source, flags: Flags) -> Flags:
        return (
            *self._hip.compiler.command,
            *("-x", "hip", f"-std={standard(self._settings, 'c++')}"),
            *self._hip.place_flags,
            *self._hip.target_flags,
            unit_id(target, source),
            *flags,
            # Nothing could strip the device's debug info out of the bundle later.
            *([] if self._settings[settings.MODE] == "dbg" else ["-Xarch_device", "-g0"]),
            *self._hip.option_flags(self._settings),
        )

    def path_fault(self, root: Path, source: Source) -> str:
        return ""

    def launcher_fault(self, program: str) -> str:
        return "it would hide the headers that only device code includes"
