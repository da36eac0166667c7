"""Edits a project at random, and holds each build of it to clean builds of single cells."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time

from support.commands import run
from support.inprocess import InProcessProject
from support.project import PYPROJECT
from support.tools import require, with_toolchain

# `one` and `two` differ only in a directory of system headers, so they share some objects.
CONFIG = """\
libraries:
  sums:
    shared: true
    sources: [csrc/*.c]
    include_dirs: [near, far, vendor/lib, vendor/current]
    defines: {{FLAG: {flag}}}
    linkopts: [vendor/libnamed.a, -Lvendor/near, -Lvendor/far, -lsought]
    when: {{cuda: {{sources: [csrc/*.cu], deps: [codec]}}}}
  codec:
    when: {{cuda: {{cmake: {{source: codec/cmake}}}}}}
generate:
  csrc/made.h: {{command: [python, make.py]}}
defaults: {{mode: {mode}, compression: {compression}, jobs: {jobs}}}
variants:
  one: {{cc: ./cc, local_version: one, copts: [-isystem, {outside}/environment-one]}}
  two: {{cc: ./cc, local_version: two, copts: [-isystem, {outside}/environment-two]}}
  gpu:
    uses: [cuda_clang]
    local_version: gpu
    toolchain: cuda-13.0
    copts: [-isystem, {outside}/environment-two]
    cuda.capabilities: [sm_80]
    cuda.copts: [-nocudainc]  # CUDA's headers would take most of the time.
"""
VARIANTS = ("one", "two", "gpu")

SOURCE = """\
#include "all.h"
#include "other.h"
#include "made.h"
#include <deep/found.h>
#include <lib.h>
#include <nested/current.h>
{probe}
#define PROBED 1
#else
#define PROBED 0
#endif
#ifndef SDK
#define SDK 0
#endif
#ifndef CC
#define CC 0
#endif
int named(void), sought(void);
enum {{ MACROS = HEAD + 3 * OTHER + MADE + FOUND + FLAG + CC + LIB + 5 * CURRENT + 7 * PROBED }};
int {name}(void) {{ return {number} + MACROS + SDK + named() + sought(); }}
"""
# Each asks whether there is a tuning.h, and the last also reads a header that is a link.
PROBES = (
    '#if __has_include("tuning.h")',
    '#define NAME "tuning.h"\n#if __has_include(NAME)',
    "#define HAS(name) __has_include(name)\n#if HAS(<tuning.h>)",
    "#define TEXT(x) #x\n#define HAS(a, b) __has_include(TEXT(a##b))\n#if HAS(tun, ing.h)",
    "#include <sdk.h>\n#if __has_include(<tuning.h>)",
)

KERNEL = """\
#ifdef __CUDA_ARCH__
#include "device.h"
#define HAS(name) __has_include(name)
#if HAS("tuning.h")
#define TUNING (DEVICE + 1)
#else
#define TUNING DEVICE
#endif
#else
#define TUNING 0
#endif
__attribute__((device)) int tuning = TUNING;
extern "C" int codec();
extern "C" int from_codec() { return codec(); }
"""

CMAKE = """\
cmake_minimum_required(VERSION 3.21)
project(codec C)
file(STRINGS ../VERSION version)
add_library(codec ../src/codec.c)
target_compile_definitions(codec PRIVATE VERSION=${version})
target_include_directories(codec SYSTEM PRIVATE ../../vendor/current)
install(TARGETS codec)
"""
CODEC = "#include <nested/current.h>\nint codec(void) { return VERSION + CURRENT; }\n"

# Under KILL_AT, it does its work, empties the output and is killed. Under STOP, it runs that
# command in place of the last source of a build.
WRAPPER = """\
#!/bin/sh
case "$*" in *"${KILL_AT:-no step}"*)
  cc -DCC=0 "$@"; while [ "$1" != -o ]; do shift; done; : > "$2"; kill -KILL $$;;
esac
case "$*" in *"-c csrc/z.c -o"*) eval "$STOP";; esac
exec "$(dirname "$0")/real-cc" "$@"
"""

EDITS = (
    *("add_source", "source", "delete_source", "header", "flags", "compression", "compiler"),
    *("packed_file_in_secret", "packed_files_mode", "module", "metadata", "ignore_file"),
    *("source_from_a_backup", "header_from_a_backup", "swap_headers", "shadow_header", "archive"),
    *("shadow_archive", "generators_helper", "killed_compiler", "killed_linker"),
    *("failed_generator", "probed_header", "probed_system_header", "unrelated_header"),
    *("link_to_system_header", "link_to_directory", "move_directory", "move_nested_directory"),
    *("device_header", "file_that_cmake_reads", "interrupt", "kill", "edit_during_a_build"),
)
# These are done behind the back of a build that has compiled all but its last source.
UNSEEN_EDITS = (
    *("move_directory", "move_nested_directory", "link_to_directory", "link_to_system_header"),
    *("probed_header", "probed_system_header", "swap_headers", "shadow_header"),
)
CELLS_THAT_SHOW = {"device_header": ["gpu"], "file_that_cmake_reads": ["gpu"]}


def hold_to_clean_builds(project, tmp_path, seed, count):
    """Make `count` edits, each kind in turn, and return the distinct wheels that they gave."""
    require("cmake", "apt-get install cmake")
    editor, seen = Editor(project, seed), set()
    edits = []
    while len(edits) < count:
        edits += editor.random.sample(EDITS, len(EDITS))
    editor.build(project, VARIANTS)
    for step, edit in enumerate(edits[:count]):
        variants = editor.choose_variants(CELLS_THAT_SHOW.get(edit, []))
        getattr(editor, edit)()
        wheels = editor.build(project, variants)
        for variant in variants:
            clean = InProcessProject(tmp_path / "clean")
            leftovers = shutil.ignore_patterns("build", "dist")
            shutil.copytree(
                project.root, clean.root, symlinks=True, ignore=leftovers, dirs_exist_ok=True
            )
            # The toolchain lies in the cache, so only the other variants can start without one.
            cache = {} if variant == "gpu" else {"WHEELKILN_CACHE_DIR": clean.root / ".cache"}
            expected = editor.build(clean, [variant], **cache)[variant]
            assert wheels[variant] == expected, f"{variant} after step {step}: {edit}"
            seen.add(expected)
            shutil.rmtree(clean.root)
    return seen


class Editor:
    def __init__(self, project, seed):
        self.project, self.random = project, random.Random(seed)
        self.env = with_toolchain("cuda-13.0")
        self.outside = project.root.parent / "outside"
        self.choices = {"flag": 0, "mode": "opt", "compression": "default", "jobs": 1}
        self.choices["outside"] = self.outside
        self.variants = VARIANTS
        project.write({"pyproject.toml": PYPROJECT, "src/demo/__init__.py": ""})
        project.write({"src/demo/data.bin": self.random.randbytes(20_000) * 2})
        project.write(
            {"near/empty": "", "vendor/near/empty": "", "csrc/other.h": "#define OTHER 1"}
        )
        project.write({"make.py": "import helper; print('#define MADE', helper.NUMBER)"})
        project.write({"cc": WRAPPER})
        (project.root / "cc").chmod(0o755)
        self.write_linked_and_vendored_headers()
        project.write({"csrc/z.c": '#include "other.h"\nint last = OTHER;', "csrc/k.cu": KERNEL})
        project.write({"codec/cmake/CMakeLists.txt": CMAKE, "codec/src/codec.c": CODEC})
        self.device_header(), self.file_that_cmake_reads()
        for probe in PROBES:
            self.add_source(probe=probe)
        self.flags(), self.header(), self.compiler()
        self.header_from_a_backup(), self.generators_helper(), self.archive()
        self.make_archive("vendor/far/libsought.a", "sought")

    def write_linked_and_vendored_headers(self):
        for name in ("lib", "lib-spare"):
            self.project.write({f"vendor/{name}/lib.h": f"#define LIB {self.number()}"})
        for name in ("v1", "v2"):
            text = f"#define CURRENT {self.number()}"
            self.project.write({f"vendor/{name}/nested/current.h": text})
        (self.project.root / "vendor/current").symlink_to("v1")
        # The links have longer paths than their files, which makes gcc resolve them.
        for number, name in enumerate(("one", "two", "spare")):
            (self.outside / f"environment-{name}").mkdir(parents=True)
            (self.outside / f"{number}.h").write_text(f"#define SDK {self.number()}")
            (self.outside / f"environment-{name}/sdk.h").symlink_to(self.outside / f"{number}.h")

    def choose_variants(self, needed):
        """One cell or several, so that some build directories fall behind by many edits."""
        chosen = self.random.choice([["one"], ["two"], ["one", "two"], ["two", "one"], VARIANTS])
        self.variants = list(dict.fromkeys([*chosen, *needed]))
        return self.variants

    def arguments(self, variants):
        return ["wheel", "--json", *(f"--variant={variant}" for variant in variants)]

    def build(self, project, variants, **env):
        report = json.loads(project.run(*self.arguments(variants), env=self.env | env).stdout)
        return {w["variant"]: (project.root / w["path"]).read_bytes() for w in report["wheels"]}

    def number(self):
        return self.random.randrange(10**5, 10**6)

    def sources(self):
        return sorted(self.project.root.glob("csrc/f*.c"))

    def add_source(self, name=None, probe=None):
        name = name or f"f{self.number()}"
        probe = probe or self.random.choice(PROBES)
        text = SOURCE.format(name=name, number=self.number(), probe=probe)
        self.project.write({f"csrc/{name}.c": text})

    def source(self):
        self.add_source(self.random.choice(self.sources()).stem)

    def source_from_a_backup(self):
        path = self.random.choice(self.sources())
        self.add_source(path.stem)
        os.utime(path, (10**9, 10**9))

    def delete_source(self):
        self.random.choice(self.sources()).unlink()
        if not self.sources():
            self.add_source()

    def header(self):
        self.project.write({"csrc/all.h": f"#define HEAD {self.number()}"})
        self.project.write({"csrc/spare.h": f"#define HEAD {self.number()}"})

    def header_from_a_backup(self):
        self.project.write({"far/deep/found.h": f"#define FOUND {self.number()}"})
        os.utime(self.project.root / "far/deep/found.h", (10**9, 10**9))

    def swap_headers(self):
        self.swap(self.project.root / "csrc/all.h", self.project.root / "csrc/spare.h")

    def swap(self, one, other):
        aside = one.with_name("aside")
        one.rename(aside), other.rename(one), aside.rename(other)

    def toggle(self, path):
        path.unlink() if path.exists() else path.touch()

    def probed_header(self):
        self.toggle(self.project.root / self.random.choice(["csrc", "far"]) / "tuning.h")

    def probed_system_header(self):
        self.toggle(self.outside / f"environment-{self.random.choice(['one', 'two'])}/tuning.h")

    def unrelated_header(self):
        self.toggle(self.project.root / "csrc/unrelated.h")

    def link_to_system_header(self):
        name = self.random.choice(["one", "two"])
        self.swap(*(self.outside / f"environment-{each}/sdk.h" for each in (name, "spare")))

    def link_to_directory(self):
        link = self.project.root / "vendor/current"
        other = "v2" if os.readlink(link) == "v1" else "v1"
        link.unlink()
        link.symlink_to(other)

    def move_directory(self):
        self.swap(self.project.root / "vendor/lib", self.project.root / "vendor/lib-spare")

    def move_nested_directory(self):
        self.swap(self.project.root / "vendor/v1/nested", self.project.root / "vendor/v2/nested")

    def device_header(self):
        self.in_secret("csrc/device.h", f"#define DEVICE {self.number()}".encode())

    def file_that_cmake_reads(self):
        self.in_secret("codec/VERSION", str(self.number()).encode())

    def interrupt(self):
        self.edit_behind_a_build(signal.SIGINT)

    def kill(self):
        self.edit_behind_a_build(signal.SIGKILL)

    def edit_during_a_build(self):
        self.edit_behind_a_build(None)

    def edit_behind_a_build(self, ending):
        """Start a build from nothing, and hold it at its last source until the edit is made."""
        shutil.rmtree(self.project.root / "build")
        held, released = self.outside / "held", self.outside / "released"
        stop = f"touch {held}; until [ -e {released} ]; do sleep 0.01; done"
        env = {**os.environ, **{k: str(v) for k, v in self.env.items()}, "STOP": stop}
        command = (sys.executable, "-m", "wheelkiln", *self.arguments(self.variants))
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(
            (*command, "--set=jobs=1"),
            cwd=self.project.root,
            env=env,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            **quiet,
        ) as child:
            while not held.exists():
                assert child.poll() is None, "The build ended before its last source."
                time.sleep(0.01)
            if ending:
                child.send_signal(ending)
                child.wait()
            getattr(self, self.random.choice(UNSEEN_EDITS))()
            released.touch()
        held.unlink(), released.unlink()

    def shadow_header(self):
        if (directory := self.project.root / "near/deep").exists():
            shutil.rmtree(directory)
        else:
            self.project.write({"near/deep/found.h": f"#define FOUND {self.number()}"})

    def make_archive(self, name, function):
        self.project.write({"part.c": f"int {function}(void) {{ return {self.number()}; }}"})
        (self.project.root / name).parent.mkdir(exist_ok=True)
        run("sh", "-c", 'cc -fPIC -c part.c && ar rcs "$0" part.o', name, cwd=self.project.root)

    def archive(self):
        self.make_archive("vendor/libnamed.a", "named")

    def shadow_archive(self):
        path = self.project.root / "vendor/near/libsought.a"
        path.unlink() if path.exists() else self.make_archive(path, "sought")

    def generators_helper(self):
        self.in_secret("helper.py", f"NUMBER = {self.number()}".encode())

    def killed_compiler(self):
        self.fails_and_is_undone("csrc/other.h", "#define OTHER 2", KILL_AT=".c -o")

    def killed_linker(self):
        self.fails_and_is_undone("csrc/other.h", "#define OTHER 2", KILL_AT="-shared")

    def failed_generator(self):
        self.fails_and_is_undone("make.py", "raise SystemExit(1)")

    def fails_and_is_undone(self, name, text, **env):
        before = (self.project.root / name).read_bytes()
        self.in_secret(name, text.encode())
        self.project.run(*self.arguments(self.variants), env=self.env | env, status=1)
        self.in_secret(name, before)

    def flags(self):
        self.choices |= {"flag": self.number(), "mode": self.random.choice(["opt", "fastbuild"])}
        self.choices["jobs"] = self.random.choice([1, 2])
        self.project.write({"wheelkiln.yaml": CONFIG.format(**self.choices)})

    def compression(self):
        self.choices["compression"] = self.random.choice(["fast", "default", "best"])
        self.project.write({"wheelkiln.yaml": CONFIG.format(**self.choices)})

    def compiler(self):
        self.in_secret("real-cc", f'#!/bin/sh\nexec cc -DCC={self.number()} "$@"\n'.encode())
        (self.project.root / "real-cc").chmod(0o755)

    def packed_file_in_secret(self):
        self.in_secret("src/demo/data.bin", self.random.randbytes(20_000) * 2)

    def packed_files_mode(self):
        data = self.project.root / "src/demo/data.bin"
        data.chmod(data.stat().st_mode ^ 0o111)

    def module(self):
        path = self.project.root / "src/demo/extra.py"
        path.unlink() if path.exists() else path.write_text(str(self.number()))

    def metadata(self):
        self.project.write({"pyproject.toml": f'{PYPROJECT}readme = "README.md"\n'})
        self.in_secret("README.md", str(self.number()).encode())

    def ignore_file(self):
        path = self.project.root / ".gitignore"
        path.unlink() if path.exists() else path.write_text("*.bin\n")

    def in_secret(self, name, content):
        """With the same size and the old timestamp."""
        path = self.project.root / name
        before = path.stat().st_mtime_ns if path.exists() else time.time_ns()
        path.write_bytes(content)
        os.utime(path, ns=(before, before))
