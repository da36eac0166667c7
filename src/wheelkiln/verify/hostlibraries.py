"""Judges the libraries that a test took from this machine, and finds those that it may take.

A host library is one from outside the test's environment. Other machines may lack it.
"""

import os
from collections.abc import Iterator, Sequence, Set
from pathlib import Path

from wheelkiln.audit.loading.providers import DRIVER, is_of_gpu_stack, is_of_rocm, is_provided
from wheelkiln.audit.rules.findings import WARNING, Finding
from wheelkiln.config import settings
from wheelkiln.pipeline.cell import Cell
from wheelkiln.platforms import Platform
from wheelkiln.toolchain.buildenv import BuildEnv
from wheelkiln.toolchain.cuda import toolkits
from wheelkiln.toolchain.install import recipes
from wheelkiln.verify.contents import Contents
from wheelkiln.verify.environment import Environment
from wheelkiln.verify.loaderlog import Load
from wheelkiln.wheel.policies import policy_of

_RULE = "outside"


class HostLibraries:
    """Knows which libraries one wheel may take from the machine, and where this one has them."""

    def __init__(self, environment: Environment, contents: Contents, cell: Cell | None) -> None:
        self._environment = environment
        self._contents = contents
        self._cell = cell
        self._provided_libs = cell.settings[settings.PROVIDED_LIBS] if cell else ()
        self._portable_tags = _find_portable_tags(contents)
        # The lists of libraries that every machine has. A wheel without such a tag goes by the
        # list for its plain platform.
        self._policies = []
        for tag in self._portable_tags or [contents.platform.tag()]:
            policy = policy_of(tag)
            if policy:
                self._policies.append(policy)
        # The member whose test first had Python code open a library, by the library's path. A
        # package's code runs again in each later test, and is to be reported only once.
        self._first_openers: dict[str | None, str] = {}

    def is_provided(self, name: str) -> bool:
        """Return whether users install this library themselves: it is in provided_libs or ROCm."""
        return is_provided(name, self._provided_libs) or is_of_rocm(name)

    def judge_loads(
        self, loads: Sequence[Load], tested_member: str, optional: Set[str]
    ) -> list[Finding]:
        """Return a finding for each host library that a test took, and that machines may lack.

        `optional` names the libraries without which the test also passes. What a host library or
        Python itself needs in turn is not the wheel's business, and is not reported.
        """
        loaded_members = []
        for load in loads:
            member = self._environment.member_at(load.path)
            if member:
                loaded_members.append(member)

        findings = []
        for load in loads:
            if not self._is_unexpected(load):
                continue
            member = self._find_responsible_member(load, loaded_members, tested_member)
            if member:
                findings.append(self._describe_use(member, load, load.request in optional))
            elif self._environment.contains(load.requester):
                requester = self._environment.shorten_paths(load.requester)
                message = f"{requester}, of a requirement, takes {load.name} from this machine."
                findings.append(Finding(_RULE, message, WARNING))
        return findings

    def find_dlopened(self, loads: Sequence[Load]) -> set[str]:
        """Return the host libraries that the wheel's code opened with dlopen, and may not count on.

        Each is spelled as it was asked for: by its name or by its path.
        """
        requests = set()
        for load in loads:
            if load.is_linked or not self._is_unexpected(load):
                continue
            if load.is_for_python_code or self._environment.member_at(load.requester):
                requests.add(load.request)
        return requests

    def find_rocm_libraries(self, name: str) -> list[Path]:
        """Return the ROCm library of this name, and all libraries in the same directory.

        It finds those that it needs beside itself. The result is empty if the library is no part
        of ROCm, or if this machine has no ROCm with it.
        """
        if not is_of_rocm(name):
            return []
        for directory in self._list_rocm_directories():
            if (directory / name).exists():
                return sorted(directory.glob("*.so.*"))
        return []

    def find_on_library_path(self, load: Load) -> Path | None:
        """Return where the shell's LD_LIBRARY_PATH has a library that is the machine's to provide.

        That is the driver, a provided library, or one that a host library or Python itself needs.
        Any other must come with the wheel or its requirements, and is not looked for.
        """
        is_for_wheel = load.is_for_python_code or self._environment.contains(load.requester)
        if is_for_wheel and not (DRIVER.fullmatch(load.name) or self.is_provided(load.name)):
            return None
        for directory in _library_path_of(self._environment.shell):
            path = directory / load.name
            if path.is_file():
                return path
        return None

    def find_driver_stub(self, name: str) -> Path | None:
        """Return a CUDA toolkit's stub for a library of NVIDIA's driver, or None if there is none.

        There is none under qemu, and none for a library that is no part of the driver.
        """
        if self._environment.emulator or not DRIVER.fullmatch(name):
            return None
        stub_name = name.removesuffix(".1")  # The stub of libcuda.so.1 is libcuda.so.
        directories = ("lib64", "lib", f"lib/{Platform.of().triple}", "targets/*-linux/lib")
        for toolkit in self._find_cuda_toolkits():
            for directory in directories:
                stubs = list(toolkit.glob(f"{directory}/stubs/{stub_name}"))
                if stubs:
                    return stubs[0]
        return None

    def _list_rocm_directories(self) -> list[Path]:
        """Return the library directories of each ROCm that a build would find, and the shell's."""
        from wheelkiln.toolchain.rocm import rocmsearch

        env = self._cell.env if self._cell else self._environment.shell
        named_roots = [env.variables.get("ROCM_PATH"), env.variables.get("ROCM_HOME")]
        if self._cell:
            named_roots.insert(0, self._cell.settings[settings.ROCM_ROOT])
        roots: list[Path] = []
        for named_root in named_roots:
            if named_root:
                roots += rocmsearch.roots(env, named_root)
        roots += rocmsearch.roots(env, "")  # These are the usual places.

        directories = []
        for root in roots:
            runtime = rocmsearch.runtime_in(root)
            if runtime:
                directories.append(runtime.parent)
        return directories + _library_path_of(env)

    def _find_cuda_toolkits(self) -> Iterator[Path]:
        """Yield the roots of the CUDA toolkits that are named, found by nvcc, or installed."""
        shell = self._environment.shell
        if self._cell and self._cell.settings[settings.CUDA_ROOT]:
            yield self._cell.env.directory(self._cell.settings[settings.CUDA_ROOT])
        for variable in ("CUDA_HOME", "CUDA_PATH"):
            if shell.variables.get(variable):
                yield Path(shell.variables[variable])
        for nvcc in toolkits.candidates(shell):
            yield Path(nvcc).resolve().parent.parent
        for recipe in recipes.installed():
            if recipe.cuda:
                yield recipe.prefix

    def _is_unexpected(self, load: Load) -> bool:
        """Return whether a load was served by a host library that the wheel may not count on.

        It may count on the libraries of its tag's policy, on the driver, and on provided ones.
        """
        if not load.path or self._environment.contains(load.path):
            return False
        if all(policy.provides(load.name) for policy in self._policies):
            return False
        return not DRIVER.fullmatch(load.name) and not self.is_provided(load.name)

    def _find_responsible_member(
        self, load: Load, loaded_members: Sequence[str], tested_member: str
    ) -> str | None:
        """Return the member of the wheel that uses a loaded library, or None if none does."""
        # Whoever loaded it first, it also serves each member that is linked against it.
        for member in loaded_members:
            if load.name in self._contents.binaries[member].needed:
                return member
        requester = self._environment.member_at(load.requester)
        if requester:
            return requester
        if load.is_for_python_code:
            return self._first_openers.setdefault(load.path, tested_member)
        return None

    def _describe_use(self, member: str, load: Load, is_optional: bool) -> Finding:
        """Return the finding that a member takes a host library, with the way out.

        It is an error for a library of the GPU stack, or under a portable tag such as manylinux.
        Otherwise, or if the member also loads without the library, it is a warning.
        """
        assert load.path
        fact = f"{member} takes {load.name} from {os.path.dirname(load.path)}, on this machine"
        if is_optional:
            return Finding(_RULE, f"{fact}. It also loads without it.", WARNING)
        otherwise = "or name it in provided_libs."
        if is_of_gpu_stack(load.name):
            way_out = f"Require the wheel that has it and add an rpath to that, {otherwise}"
            return Finding(_RULE, f"{fact} alone. {way_out}")
        way_out = f"Bundle it with the setting manylinux, {otherwise}"
        if self._portable_tags:
            return Finding(_RULE, f"{fact}, which {self._portable_tags[0]} forbids. {way_out}")
        return Finding(_RULE, f"{fact}, and others may lack it. {way_out}", WARNING)


def _find_portable_tags(contents: Contents) -> list[str]:
    """Return the wheel's tags for its platform that promise to run on other machines too.

    manylinux_2_28_x86_64 makes that promise, and linux_x86_64 and `any` do not.
    """
    tags = []
    for tag in contents.name.platforms:
        if tag != "any" and not tag.startswith("linux_") and contents.platform.runs(tag):
            tags.append(tag)
    return tags


def _library_path_of(env: BuildEnv) -> list[Path]:
    """Return the directories in LD_LIBRARY_PATH."""
    entries = env.variables.get("LD_LIBRARY_PATH", "").split(os.pathsep)
    return [Path(entry) for entry in entries if entry]
