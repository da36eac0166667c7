"""The environment variables and config settings with which another backend is called."""

import os
import re
import shlex
import sys
from collections import defaultdict
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

from wheelkiln import machine, process
from wheelkiln.cache import cache_directory, digest
from wheelkiln.config import settings, texts
from wheelkiln.config.environment import is_variable
from wheelkiln.config.hiding import without_secrets
from wheelkiln.config.setting import Setting
from wheelkiln.config.variables import OLDEST_MACOS, holds_flags
from wheelkiln.errors import Problem, Problems
from wheelkiln.pipeline.backends import importing
from wheelkiln.pipeline.backends.importing import InstalledFramework
from wheelkiln.pipeline.backends.other import linked
from wheelkiln.pipeline.cell import Cell
from wheelkiln.pipeline.fetching import fetch_all_for
from wheelkiln.planner import cmake, pathmaps
from wheelkiln.planner.build import user_compile_flags
from wheelkiln.planner.cmakeproject.syntax import double_quoted
from wheelkiln.planner.gnu import compiler as gnu
from wheelkiln.planner.gnu import linker, startfiles
from wheelkiln.planner.options import CompileOptions, Flags, PathMap, links_cxx_runtime_statically
from wheelkiln.planner.stacks import STACKS, lineinfo
from wheelkiln.planner.stacks.cudadrivers import NvccDriver
from wheelkiln.planner.stacks.model import GpuDriver, GpuStack
from wheelkiln.planner.stacks.threads import most_threads
from wheelkiln.planner.validation import check_no_flag_chooses_gpus
from wheelkiln.platforms import MACOS
from wheelkiln.runner.compilercache import without_direct_mode
from wheelkiln.toolchain import frameworktoolkit
from wheelkiln.toolchain.buildenv import tool_variables
from wheelkiln.toolchain.choice import Toolchain
from wheelkiln.toolchain.hosts.search import Host
from wheelkiln.toolchain.libraries import (
    FOR_OLDER_LIBSTDCXX,
    frameworks_to_import,
    torchcuda,
    torchstable,
)
from wheelkiln.toolchain.libraries.model import Context
from wheelkiln.wheel.builds import TORCH

T = TypeVar("T")

_COMPILER_CHOICES: tuple[Setting[Any], ...] = (
    settings.CC,
    settings.CXX,
    settings.TOOLCHAIN,
    settings.HOST_COMPILER,
)
# Unlike other variables whose names end in PATH, these hold one directory and no list.
_SINGLE_PATHS = ("CUDA_PATH", "ROCM_PATH", "HIP_PATH")
# PyTorch's builder and many a setup.py read the first, and CMake the second.
_JOB_VARIABLES = ("MAX_JOBS", "CMAKE_BUILD_PARALLEL_LEVEL")
_HOST_FLAG_VARIABLES = ("CPPFLAGS", "CFLAGS", "CXXFLAGS", "LDFLAGS")


class Invocation:
    """One call of another backend, while it is being put together.

    A backend's `translate` takes each setting that it can express. `finish` refuses any that the
    user has set and that nothing has taken, so none is ignored.
    """

    def __init__(self, cell: Cell) -> None:
        self.cell = cell
        self.resolved = cell.settings
        self.directory = cell.root / cell.build_directory / "backend"
        self.env: dict[str, str] = {}
        self.config_settings: dict[str, list[str]] = defaultdict(list)
        self.files: dict[Path, str] = {}  # the text of each file to write before the call
        self.objects: dict[Path, Flags] = {}  # the command for each object to compile before it
        self.warnings: list[Problem] = []
        # `pass_compilers` sets these, if wheelkiln has to choose the compilers.
        self.toolchain: Toolchain | None = None
        self.gpu_stack: GpuStack | None = None
        self.gpu_driver: GpuDriver | None = None
        self._taken = {setting for setting in settings.BY_KEY.values() if setting.for_any_backend}
        # A build for another architecture is refused, so nothing is installed for it.
        self._named_frameworks = (
            frameworks_to_import(self.resolved) if cell.platform.is_host else []
        )

    @property
    def variables(self) -> process.Changes:
        """The changes to the shell's environment under which the backend runs."""
        return {
            **without_direct_mode(tool_variables(self.resolved)),
            "PWD": str(self.cell.root),
            # The commands show flags such as -march=native. Any backend may run CMake.
            "CMAKE_EXPORT_COMPILE_COMMANDS": "ON",
            **self.env,
        }

    @property
    def is_for_linux(self) -> bool:
        """Whether the compilers are gcc or clang for ELF. Others get only the user's own flags."""
        return self.cell.platform.is_linux

    @cached_property
    def job_count(self) -> int:
        """How many compilers the backend may run at once. Ask after `pass_compilers`.

        A backend has one number for all sources, so with a GPU stack it is that for GPU sources.
        """
        asked = self.resolved[settings.JOBS]
        for name in _JOB_VARIABLES:
            value = self.resolved.variables.get(name, "")
            if not asked and value.isdecimal():
                asked = int(value)
        jobs = machine.jobs(asked, self.resolved[settings.CUDA_JOB_MEMORY])
        return jobs.with_threads(self._count_gpu_threads()).cuda if self.gpu_stack else jobs.total

    @cached_property
    def frameworks(self) -> list[InstalledFramework]:
        """The releases that the settings name, installed by now. Ask after `pass_compilers`."""
        return importing.install_frameworks(self._context, self._named_frameworks)

    @property
    def start_files_directory(self) -> str:
        """Where the empty start files lie, which keep the floating-point mode out of each link."""
        directory = str(self.directory.with_name(startfiles.DIRECTORY_NAME))
        if set(directory) & set("#;$"):  # CMake and Ninja would act on these.
            return str(cache_directory() / startfiles.DIRECTORY_NAME)
        return directory

    def config_settings_for_hooks(self) -> dict[str, str | list[str]]:
        """Return the config settings as a frontend passes them: a single value is no list."""
        passed: dict[str, str | list[str]] = {}
        for key, values in self.config_settings.items():
            if values:
                passed[key] = values[0] if len(values) == 1 else values
        return passed

    def take(self, setting: Setting[T]) -> T | None:
        """Mark a setting as expressed, and return its value if the user set it.

        Otherwise return None, since the project's own default then holds.
        """
        self._taken.add(setting)
        return cmake.stated(self.resolved, setting)

    def take_all(self, *expressed: Setting[Any]) -> None:
        """Mark settings as expressed, whose values reach the backend in some other way."""
        self._taken.update(expressed)

    def add_flags(self, variable: str, *flags: str) -> None:
        """Append flags to an environment variable, quoted for a shell."""
        if flags:
            self.env[variable] = f"{self.env.get(variable, '')} {self._join(flags)}".strip()

    def _join(self, flags: Flags) -> str:
        """Return flags as one text. On Windows, CMake and MSVC know only double quotes."""
        if not self.cell.platform.is_windows:
            return shlex.join(flags)
        return " ".join(
            double_quoted(flag) if re.search(r'[\s"]', flag) else flag for flag in flags
        )

    def pass_compilers(self) -> None:
        """Say which GPU stack is on, and name the compilers if any setting bears on them."""
        self.gpu_stack = self.cell.configuration.gpu_stack
        for stack in STACKS:
            self._pass_switch(stack)
        # TensorRT is asked for on behalf of targets, and such a project declares none.
        self.take_all(settings.TENSORRT_ENABLE, *_COMPILER_CHOICES)
        if self.cell.platform.is_host:
            self.take_all(settings.CPU, settings.SYSTEM)
        if not self._must_choose_compilers():
            return

        languages = {"c", "c++"}
        if self.gpu_stack:
            languages.add(self.gpu_stack.language)
        self.toolchain = fetch_all_for(
            partial(frameworktoolkit.choose, self._context, languages, self._named_frameworks)
        )
        self.warnings += map(Problem, self.toolchain.warnings)
        host = self.toolchain.host
        self.add_flags("CC", *host.compilers["c"].command)
        self.add_flags("CXX", *host.compilers["c++"].command)
        if self.is_for_linux and links_cxx_runtime_statically(host):
            self._avoid_newer_libstdcxx(host)
        if self.gpu_stack:
            self.gpu_driver = self.gpu_stack.driver(self.toolchain, self.resolved)
        if self.gpu_driver:
            self.env |= {name: text for name, text in self.gpu_driver.variables().items() if text}

    def pass_flags(self) -> None:
        """Put the macros, the flags and TensorRT into their usual variables."""
        for variable, setting in (("CFLAGS", settings.CONLYOPTS), ("CXXFLAGS", settings.CXXOPTS)):
            for_language = texts(self.take(setting) or ())
            options = self._common_options()._replace(target_copts=for_language)
            self.add_flags(variable, *gnu.flags(options))
        self.add_flags("LDFLAGS", *self._link_guards(), *texts(self.take(settings.LINKOPTS) or ()))
        self.env["CPPFLAGS"] = ""  # The shell's are among the flags above already.
        self.take_all(settings.JOBS, settings.CUDA_JOB_MEMORY)  # `finish` passes them on.
        tensorrt = self.take(settings.TENSORRT_ROOT)
        if tensorrt:
            self.env["TensorRT_ROOT"] = str(self.cell.env.directory(tensorrt))

    def pass_flags_to_msvc(self) -> None:
        """Put the macros and flags into the variables that cl and link read for themselves.

        cl takes the same flags for every language, so cxxopts and conlyopts are not expressed.
        """
        self.add_flags("_CL_", *gnu.flags(self._common_options()))
        self.add_flags("_LINK_", *texts(self.take(settings.LINKOPTS) or ()))
        self.take_all(settings.JOBS, settings.CUDA_JOB_MEMORY)

    def guard_links_of_unknown_backend(self) -> None:
        """Add the flags that every link gets to LDFLAGS, if the user gives the backend any flags.

        Otherwise LDFLAGS stays unset, since setting it may displace a default of that backend's.
        """
        if self.cell.platform.is_host:
            self.take_all(settings.SYSTEM)
        variables = {**self.cell.env.variables, **self.resolved.variables}
        if not self.is_for_linux or not any(variables.get(name) for name in _HOST_FLAG_VARIABLES):
            return
        self.add_flags("LDFLAGS", *self._link_guards())
        if "LDFLAGS" not in self.resolved.variables:  # That one replaces the shell's, in `finish`.
            self.env["LDFLAGS"] = f"{self.env['LDFLAGS']} {variables.get('LDFLAGS', '')}".strip()

    def pass_path_maps(self, *variables: str) -> None:
        """Add the flags that keep this machine's directories out of the binaries to variables."""
        # CMake and Ninja would act on these characters, and no quote keeps them from it.
        maps = [each for each in self._path_maps() if not set(each.directory) & set("#;$")]
        for variable in variables:
            self.add_flags(variable, *gnu.flags(CompileOptions(path_maps=tuple(maps))))

    def pass_launcher_and_strip(self) -> None:
        """Express `launcher` and `strip` through CC, CXX and LDFLAGS, for lack of better terms."""
        if not self.is_for_linux:  # Those terms are gcc's, so both settings are refused.
            return
        launcher = self.take(settings.LAUNCHER)
        if launcher:
            for variable in ("CC", "CXX"):
                self.env[variable] = f"{shlex.join(launcher)} {self.env[variable]}"
        if self.take(settings.STRIP) == "on":
            self.add_flags("LDFLAGS", linker.STRIP)

    def take_gpu_flags(self, driver: GpuDriver) -> Flags:
        """Return the flags for the GPU's compiler, and mark their settings as expressed."""
        self.take_all(*driver.settings_in_flags)
        maps = tuple(filter(pathmaps.is_plain, self._path_maps()))
        flags = driver.flags_for_other_tools(self._common_options()._replace(path_maps=maps))
        if self.cell.plain_directory and isinstance(driver, NvccDriver):
            return self._flags_for_equal_gpu_code(driver) + flags
        return flags

    def finish(self) -> None:
        """Refuse what was not expressed, and add frameworks, the jobs, `env` and `backend_args`."""
        problems = Problems()
        self.take_all(
            settings.TORCH_INDEX, *(each.release for each in self._named_frameworks if each.release)
        )
        self._check_all_taken(problems)
        if self.gpu_stack:
            flags = self.gpu_stack.flags_under_other_backend(self.resolved)
            check_no_flag_chooses_gpus(self.resolved, flags, problems)
        problems.raise_any()
        self._pass_frameworks()
        if self.cell.platform.system == MACOS:
            self.env[OLDEST_MACOS] = self.cell.platform.oldest_macos
        self._pass_job_count()
        for name, value in self.resolved.variables.items():
            self._merge_variable(name, value)
        for argument in self.resolved[settings.BACKEND_ARGS]:
            key, _, value = argument.partition("=")
            self.config_settings[key].append(value)

    @property
    def _context(self) -> Context:
        """The build for which a framework is sought, with the toolkit if that is chosen by now."""
        cuda = self.toolchain.cuda if self.toolchain else None
        toolkit = cuda.toolkit if cuda else None
        return Context(self.cell.env, self.resolved, toolkit, self.cell.project)

    def _pass_frameworks(self) -> None:
        """Let CMake find each framework, and the compilers those headers that torch's include."""
        if not self.frameworks:
            return
        sites = [str(framework.site) for framework in self.frameworks]
        self.env["CMAKE_PREFIX_PATH"] = os.pathsep.join(sites)
        for framework in self.frameworks:
            if framework.library.name == TORCH and self._context.toolkit:
                headers = torchcuda.includes(framework.package, self._context, index="")
                if headers:  # Unlike CPATH, it is searched after the toolkit's own directory.
                    self.env["CPLUS_INCLUDE_PATH"] = os.pathsep.join(headers)

    def _flags_for_equal_gpu_code(self, driver: NvccDriver) -> Flags:
        """Return the flags under which nvcc gives the builds of one wheel equal containers."""
        script = self.directory / lineinfo.SCRIPT_NAME
        self.files[script] = lineinfo.SCRIPT
        flags = lineinfo.flags_for(str(script), driver.cuda, self.resolved)
        # Without a seed, nvcc puts its process id into the names of a source that has no public
        # symbol. One seed serves all sources, since the names also hold a hash of each one's path.
        seeds = [flag for flag in driver.toolkit.seed_flags if flag.startswith("--frandom-seed")]
        return (*flags, *(flag.format("wheelkiln") for flag in seeds))

    def _common_options(self) -> CompileOptions:
        """Return the user's macros and flags for every language. The backend decides the rest."""
        defines = dict(self.take(settings.DEFINES) or {})
        oldest_torch = self.take(settings.TORCH_STABLE)
        if oldest_torch:
            torchstable.check_setting(self.resolved)
            defines |= torchstable.macros_for(oldest_torch)
        copts = self.take(settings.COPTS) or ()
        return CompileOptions(defines=defines, build_copts=texts(copts))

    def _link_guards(self) -> Flags:
        """Return the flags that keep a binary from changing the process that loads it."""
        if not self.is_for_linux:
            return ()
        return (startfiles.flag(self.start_files_directory), linker.HIDDEN_CXX_RUNTIME)

    def _avoid_newer_libstdcxx(self, host: Host) -> None:
        """Keep the binaries from needing a libstdc++ as new as that of conda's compiler."""
        if not self._builds_against_framework():
            self.add_flags("LDFLAGS", linker.STATIC_CXX_RUNTIME, linker.HIDDEN_ARCHIVES)
            return
        command = (*host.compilers["c++"].command, "-O2", "-fPIC", "-c", FOR_OLDER_LIBSTDCXX)
        # Builds with other compilers may share this directory.
        path = Path(self.start_files_directory, f"libstdcxx-{digest(command)[:12]}.o")
        self.objects[path] = command
        self.add_flags("LDFLAGS", str(path))

    def _builds_against_framework(self) -> bool:
        """Return whether the build requires a framework, with which it must share libstdc++."""
        if self._named_frameworks:
            return True
        declared = self.cell.project.build_system.get("requires")
        requirements = list(map(str, declared)) if isinstance(declared, list) else []
        return linked.names_framework((*requirements, *self.resolved[settings.BUILD_REQUIRES]))

    def _count_gpu_threads(self) -> int:
        """Return how many threads one GPU compiler runs, as far as settings and variables say."""
        if not self.gpu_stack or not self.toolchain:
            return 1
        commands = [texts(tuple(self.gpu_stack.flags_under_other_backend(self.resolved)))]
        # The setup.py of flash-attention, vLLM and their like turns this one into the flag.
        variables = {**self.cell.env.variables, **self.resolved.variables}
        if "NVCC_THREADS" in variables:
            commands.append(("--threads", variables["NVCC_THREADS"]))
        return most_threads(commands, self.resolved.variables, self.toolchain, self.cell.root)

    def _pass_job_count(self) -> None:
        """Put the number of jobs into its variables, but for one that only `env` declares."""
        for name in _JOB_VARIABLES:
            is_declared = name in self.resolved.variables and not is_variable(
                self.resolved.variable_location(name)
            )
            if self.resolved[settings.JOBS] or not is_declared:
                self.env[name] = str(self.job_count)

    def _path_maps(self) -> list[PathMap]:
        """Return the names that stand for this machine's directories in the binaries."""
        env = self.cell.env
        if pathmaps.keeps_paths(env, self.resolved) or self.cell.platform.is_windows:
            return []
        flags = texts(user_compile_flags(self.resolved, self.gpu_stack, targets=()))
        # Build requirements, such as pybind11, lie in this environment or in one in the cache.
        directories = [env.installation.include, sys.prefix, str(cache_directory())]
        directories += env.site_directories
        directories += [str(framework.site) for framework in self.frameworks]
        maps = pathmaps.outside_project(env, self.resolved, self.toolchain, flags, directories)
        maps += [PathMap(str(env.root), "."), *pathmaps.of_build_root(env, is_absolute=True)]
        return [*maps, PathMap(str(self.directory), "build")]

    def _pass_switch(self, stack: GpuStack) -> None:
        """Set WHEELKILN_CUDA or WHEELKILN_ROCM to 1 or 0, and take that stack's basic settings."""
        is_on = stack is self.gpu_stack
        self.env[f"WHEELKILN_{stack.name.upper()}"] = "1" if is_on else "0"
        if is_on:
            self.take_all(stack.switch, *stack.settings_in_variables)
            return
        for key, setting in settings.BY_KEY.items():
            if key.startswith(f"{stack.name}."):  # It has no effect, under any backend.
                self.take_all(setting)

    def _must_choose_compilers(self) -> bool:
        """Return whether some setting keeps wheelkiln from leaving the compilers to the backend."""
        needs_old_glibc = self.is_for_linux and bool(self.resolved[settings.MANYLINUX])
        if self.gpu_stack or needs_old_glibc or bool(self.resolved[settings.LAUNCHER]):
            return True
        return any(cmake.stated(self.resolved, setting) for setting in _COMPILER_CHOICES)

    def _check_all_taken(self, problems: Problems) -> None:
        """Add a problem for each setting that the user changed and the backend will not get."""
        for setting in settings.BY_KEY.values():
            if setting in self._taken:
                continue
            entry = self.resolved.entries[setting.key]
            # A variable such as CFLAGS needs no translation: the backend finds it where it is.
            stated = [each for each in entry.effective if not is_variable(each.location)]
            if stated and entry.value != setting.default:
                message = f"{setting.key} cannot be passed on to {self.cell.project.backend}."
                hint = "Remove it, and say it in that backend's own way, with env or backend_args."
                problems.add(message, hint, at=stated[-1].location)

    def _merge_variable(self, name: str, value: str) -> None:
        """Join one variable of the setting `env` to what the other settings have put there.

        A value that the user declared wins over those settings. One from the shell gives way.
        """
        location = self.resolved.variable_location(name)
        is_from_shell = is_variable(location)
        translated = self.env.get(name, "")
        winner = translated if is_from_shell else value
        loser = value if is_from_shell else translated

        if name.endswith("PATH") and name not in _SINGLE_PATHS:
            self.env[name] = os.pathsep.join(part for part in (winner, loser) if part)
        elif holds_flags(name):
            self.env[name] = f"{loser} {winner}".strip()  # The last flag wins.
        elif not translated:
            self.env[name] = value
        else:
            self.env[name] = winner
            if winner != loser:
                origin = "the other settings give" if is_from_shell else "env gives"
                kept, lost = without_secrets(winner), without_secrets(loser)
                message = f"{name} is {kept}, as {origin} it, and not {lost}."
                self.warnings.append(Problem(message, location))
