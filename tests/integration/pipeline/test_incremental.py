"""Whatever was built before, a wheel equals that of a clean build."""

import os
import random
import shutil
import time

import pytest
from support.commands import run
from support.inprocess import InProcessProject
from support.project import PYPROJECT

CONFIG = """\
libraries:
  sums:
    shared: true
    sources: [csrc/*.c]
    include_dirs: [near, far]
    defines: {{FLAG: {flag}}}
    linkopts: [vendor/libnamed.a, -Lvendor/near, -Lvendor/far, -lsought]
generate:
  csrc/made.h: {{command: [python, make.py]}}
defaults: {{cc: ./cc, mode: {mode}, compression: {compression}}}
"""

SOURCE = """\
#include "all.h"
#include "other.h"
#include "made.h"
#include <deep/found.h>
int named(void), sought(void);
enum {{ MACROS = HEAD + 3 * OTHER + MADE + FOUND + FLAG + CC }};
int {name}(void) {{ return {number} + MACROS + named() + sought(); }}
"""

# Under KILL_AT, it does its work, empties the output and is killed.
WRAPPER = """\
#!/bin/sh
case "$*" in *"${KILL_AT:-no step}"*)
  cc -DCC=0 "$@"; while [ "$1" != -o ]; do shift; done; : > "$2"; kill -KILL $$;;
esac
exec "$(dirname "$0")/real-cc" "$@"
"""


class Editor:
    def __init__(self, project, seed):
        self.project, self.random = project, random.Random(seed)
        self.choices = {"flag": 0, "mode": "opt", "compression": "default"}
        project.write({"pyproject.toml": PYPROJECT, "src/demo/__init__.py": ""})
        project.write({"src/demo/data.bin": self.random.randbytes(20_000) * 2})
        project.write(
            {"near/empty": "", "vendor/near/empty": "", "csrc/other.h": "#define OTHER 1"}
        )
        project.write({"make.py": "import helper; print('#define MADE', helper.NUMBER)"})
        project.write({"cc": WRAPPER})
        (project.root / "cc").chmod(0o755)
        self.flags(), self.header(), self.compiler(), self.add_source(), self.add_source()
        self.header_from_a_backup(), self.generators_helper(), self.archive()
        self.make_archive("vendor/far/libsought.a", "sought")

    def number(self):
        return self.random.randrange(10**5, 10**6)

    def sources(self):
        return sorted(self.project.root.glob("csrc/*.c"))

    def add_source(self, name=None):
        name = name or f"f{self.number()}"
        self.project.write({f"csrc/{name}.c": SOURCE.format(name=name, number=self.number())})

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
        one, other, aside = (self.project.root / f"csrc/{n}.h" for n in ("all", "spare", "aside"))
        one.rename(aside), other.rename(one), aside.rename(other)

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
        self.project.run("wheel", env=env, status=1)
        self.in_secret(name, before)

    def flags(self):
        self.choices |= {"flag": self.number(), "mode": self.random.choice(["opt", "fastbuild"])}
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


EDITS = (
    *("add_source", "source", "delete_source", "header", "flags", "compression", "compiler"),
    *("packed_file_in_secret", "packed_files_mode", "module", "metadata", "ignore_file"),
    *("source_from_a_backup", "header_from_a_backup", "swap_headers", "shadow_header", "archive"),
    *(
        "shadow_archive",
        "generators_helper",
        "killed_compiler",
        "killed_linker",
        "failed_generator",
    ),
)


@pytest.mark.in_process
@pytest.mark.parametrize("seed", os.environ.get("WHEELKILN_TEST_SEEDS", "1").split())
def test_after_random_edits_the_wheel_equals_a_clean_builds(project, tmp_path, seed):
    editor, seen = Editor(project, seed), set()
    project.wheel()
    for step, edit in enumerate(editor.random.sample(EDITS * 2, len(EDITS) * 2)):
        getattr(editor, edit)()
        clean = InProcessProject(tmp_path / f"clean{step}")
        leftovers = shutil.ignore_patterns("build", "dist")
        shutil.copytree(project.root, clean.root, ignore=leftovers, dirs_exist_ok=True)
        expected = clean.wheel(env={"WHEELKILN_CACHE_DIR": tmp_path / f"cache{step}"}).read_bytes()
        assert project.wheel().read_bytes() == expected, f"after step {step}: {edit}"
        seen.add(expected)
    assert len(seen) > len(EDITS)


def test_an_unchanged_member_is_not_deflated_again(project, monkeypatch):
    from wheelkiln import cli
    from wheelkiln.wheel import zipwriter

    Editor(project, 0)
    first, sizes, deflate = project.wheel().read_bytes(), [], zipwriter.deflate
    monkeypatch.setattr(zipwriter, "deflate", lambda c, *r: sizes.append(len(c)) or deflate(c, *r))
    assert cli.main(["-C", str(project.root), "wheel"]) == 0
    assert 0 < sum(sizes) < 40_000
    assert next(project.root.glob("dist/*/*.whl")).read_bytes() == first
