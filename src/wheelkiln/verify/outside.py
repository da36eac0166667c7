"""Judges the libraries that came from outside the environment, and finds those that may."""

import os
from collections.abc import Iterator, Sequence, Set
from pathlib import Path

from wheelkiln.audit.loading.providers import DRIVER, is_of_gpu_stack, is_of_rocm, is_provided
from wheelkiln.audit.rules.findings import WARNING, Finding
from wheelkiln.config import settings
from wheelkiln.pipeline.cell import Cell
from wheelkiln.platforms import Platform
from wheelkiln.toolchain.cuda import toolkits
from wheelkiln.toolchain.install import recipes
from wheelkiln.verify.contents import Contents
from wheelkiln.verify.environment import Environment
from wheelkiln.verify.trace import Load
from wheelkiln.wheel.policies import policy_of


class Outside:
    def __init__(self, environment: Environment, contents: Contents, cell: Cell | None) -> None:
        self._environment, self._contents, self._cell = environment, contents, cell
        self._provided = cell.settings[settings.PROVIDED_LIBS] if cell else ()
        self._first_openers: dict[str, str] = {}  # A package's code runs again in each later test.
        platform = contents.platform
        tags = [tag for tag in contents.name.platforms if tag != "any" and platform.runs(tag)]
        self._promises = [tag for tag in tags if not tag.startswith("linux_")]
        self._policies = list(filter(None, map(policy_of, self._promises or [platform.tag()])))

    def is_provided(self, library: str) -> bool:
        return is_provided(library, self._provided) or is_of_rocm(library)

    def from_rocm(self, library: str) -> list[Path]:
        """For a library of ROCm: it and its neighbours, which it finds beside itself."""
        if not is_of_rocm(library):
            return []
        from wheelkiln.toolchain.rocm import rocmsearch

        env = self._cell.env if self._cell else self._environment.shell
        names = [self._cell.settings[settings.ROCM_ROOT]] if self._cell else []
        names += (env.variables.get(name, "") for name in ("ROCM_PATH", "ROCM_HOME"))
        roots = (
            root for name in (*filter(None, names), "") for root in rocmsearch.roots(env, name)
        )
        directories = [runtime.parent for runtime in map(rocmsearch.runtime_in, roots) if runtime]
        directories += map(
            Path, filter(None, env.variables.get("LD_LIBRARY_PATH", "").split(os.pathsep))
        )
        return next((sorted(f.glob("*.so.*")) for f in directories if (f / library).exists()), [])

    def opened(self, loads: Sequence[Load]) -> set[str]:
        """What the wheel's code asks the machine for with dlopen, and the tag does not allow."""
        return {
            load.request
            for load in loads
            if not load.is_linked
            and self._is_foreign(load)
            and (load.is_for_python_code or self._environment.member_at(load.asker))
        }

    def findings(self, loads: Sequence[Load], tested: str, optional: Set[str]) -> Iterator[Finding]:
        """What an outside library or Python itself needs in turn is not the wheel's business."""
        environment = self._environment
        members = [member for load in loads if (member := environment.member_at(load.path))]
        for load in loads:
            if not self._is_foreign(load):
                continue
            # Whoever loaded it first, it also serves each member that is linked against it.
            users = [m for m in members if load.name in self._contents.binaries[m].needed]
            if user := next(iter(users), environment.member_at(load.asker)):
                yield self._finding(user, load, load.request in optional)
            elif load.is_for_python_code:
                opener = self._first_openers.setdefault(load.path, tested)
                yield self._finding(opener, load, load.request in optional)
            elif environment.holds(load.asker):
                asker = environment.shortened(load.asker)
                message = f"{asker}, of a requirement, takes {load.name} from this machine."
                yield Finding("outside", message, WARNING)

    def on_library_path(self, load: Load) -> Path | None:
        """Where the shell has a library that is the machine's to provide."""
        is_the_wheels = load.is_for_python_code or self._environment.holds(load.asker)
        if is_the_wheels and not (DRIVER.fullmatch(load.name) or self.is_provided(load.name)):
            return None
        directories = self._environment.shell.variables.get("LD_LIBRARY_PATH", "").split(os.pathsep)
        return next(filter(Path.is_file, (Path(f, load.name) for f in directories if f)), None)

    def stub_of(self, library: str) -> Path | None:
        if self._environment.emulator or not DRIVER.fullmatch(library):
            return None
        file, platform = f"stubs/{library.removesuffix('.1')}", Platform.of()
        places = ("lib64", "lib", f"lib/{platform.triple}", "targets/*-linux/lib")
        found = (p for root in self._toolkits() for at in places for p in root.glob(f"{at}/{file}"))
        return next(found, None)

    def _toolkits(self) -> Iterator[Path]:
        shell, cell = self._environment.shell, self._cell
        if cell and (named := cell.settings[settings.CUDA_ROOT]):
            yield cell.env.directory(named)
        yield from map(Path, filter(None, map(shell.variables.get, ("CUDA_HOME", "CUDA_PATH"))))
        yield from (Path(nvcc).resolve().parents[1] for nvcc in toolkits.candidates(shell))
        yield from (recipe.prefix for recipe in recipes.installed() if recipe.cuda)

    def _is_foreign(self, load: Load) -> bool:
        is_outside = bool(load.path) and not self._environment.holds(load.path)
        return is_outside and not self._is_allowed(load.name)

    def _is_allowed(self, library: str) -> bool:
        is_standard = all(policy.provides(library) for policy in self._policies)
        return is_standard or bool(DRIVER.fullmatch(library)) or self.is_provided(library)

    def _finding(self, member: str, load: Load, is_optional: bool) -> Finding:
        fact = f"{member} takes {load.name} from {os.path.dirname(load.path)}, on this machine"
        if is_optional:
            return Finding("outside", f"{fact}. It also loads without it.", WARNING)
        otherwise = "or name it in provided_libs."
        if is_of_gpu_stack(load.name):
            way_out = "Require the wheel that has it and add an rpath to that,"
            return Finding("outside", f"{fact} alone. {way_out} {otherwise}")
        way_out = f"Bundle it with the setting manylinux, {otherwise}"
        if self._promises:
            return Finding("outside", f"{fact}, which {self._promises[0]} forbids. {way_out}")
        return Finding("outside", f"{fact}, and others may lack it. {way_out}", WARNING)
