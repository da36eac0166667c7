"""Random graphs of libraries: `needs` says that a wheel loads exactly when glibc loads it."""

import os
import random
import subprocess
import sys
import zipfile

import pytest
from support.commands import run

pytestmark = pytest.mark.in_process

DIRECTORIES = ("demo", "demo/lib", "demo.libs", "demo/lib/deep")
SEEDS = range(int(os.environ.get("WHEELKILN_TEST_GRAPHS", "70")))


class Graph:
    """Library n may need those after it. Each is linked against sound ones, and then shipped."""

    def __init__(self, directory, seed):
        self.directory, self.random = directory, random.Random(seed)
        self.count = count = self.random.randint(2, 5)
        self.places = ["demo", *(self.random.choice(DIRECTORIES) for _ in range(count))]
        self.needed = [[m for m in range(n + 1, count) if self.chance(0.4)] for n in range(count)]
        for n in range(1, count):  # The extension reaches all, unless a piece is missing.
            if not any(n in listed for listed in self.needed):
                self.needed[self.random.randrange(n)].append(n)
        self.files = {}
        for n in reversed(range(count)):
            self.add(n)

    def chance(self, share):
        return self.random.random() < share

    def add(self, n):
        uses = [
            m
            for m in range(1, self.count)
            if m != n and self.chance(0.7 if m in self.needed[n] else 0.15)
        ]
        source = "".join(
            f"int f{m}(void){' __attribute__((weak))' * self.chance(0.2)};" for m in uses
        )
        source += "int nowhere(void);" if (is_broken := self.chance(0.04)) else ""
        calls = [*(f"f{m}()" for m in uses), *["nowhere()"] * is_broken, "1"]
        source += f"int NAME(void) {{ return {' + '.join(calls)}; }}"
        name, flags = f"libn{n}.so" if n else "_c.so", self.rpath(n)
        flags += [f"-Wl,--hash-style={self.random.choice(['gnu', 'sysv'])}"]
        flags += [f"-Wl,-soname,{name}"] * self.chance(0.8)
        version = "V1 { global: f*; };" if n and self.chance(0.7) else ""
        self.link(n, name, source, f"f{n}" if n else "PyInit__c", version, flags)
        shipped = name
        if n and self.chance(0.35):
            shipped = self.other_build(n, source, flags)
        if not n or self.chance(0.96):
            self.files[f"{self.places[n]}/{name}"] = shipped
        if n and self.chance(0.15):  # Which of the two is found depends on the order of the search.
            self.files.setdefault(
                f"{self.random.choice(DIRECTORIES)}/{name}", self.other_build(n, source, flags)
            )

    def other_build(self, n, source, flags):
        function, version = self.random.choice(
            [
                ("renamed", ""),
                ("renamed", "V1 { global: renamed; };"),
                (f"f{n}", "V1 { global: f*; };"),
                *[(f"f{n}", "V2 { global: f*; };")] * 3,
                (f"f{n}", "V1 { }; V2 { global: f*; } V1;"),
                (f"f{n}", "V1 { global: other; };"),
                ("old", "V0 { }; V1 { } V0;"),
                ("old", "V1 { };"),
            ]
        )
        if function == "old":  # It is kept for binaries that were linked earlier.
            source += f'__asm__(".symver old, f{n}@V1");'
        name = f"other{self.random.randrange(10**9)}.so"
        self.link(n, name, source, function, version, flags)
        return name

    def rpath(self, n):
        directories = [directory for directory in DIRECTORIES if self.chance(0.8)]
        self.random.shuffle(directories)
        origin = self.random.choice(
            ["$ORIGIN", "${ORIGIN}", "$ORIGIN", "$ORIGIN/gone/.."] if n else ["$ORIGIN"]
        )
        paths = ":".join(f"{origin}/{os.path.relpath(f, self.places[n])}" for f in directories)
        kind = self.random.choice(["enable", "disable", "disable"])
        return (
            [f"-Wl,-rpath,{paths},--{kind}-new-dtags"]
            if paths and (not n or self.chance(0.6))
            else []
        )

    def link(self, n, output, source, function, version, flags):
        (self.directory / "a.c").write_text(source)
        (self.directory / "versions").write_text(version)
        flags = [*flags, *["-Wl,--version-script=versions"] * bool(version)]
        libraries = ["-L.", "-Wl,--no-as-needed", *(f"-ln{m}" for m in self.needed[n])]
        command = ("cc", "-shared", "-fPIC", "-nostdlib", f"-DNAME={function}", "a.c", "-o", output)
        run(*command, *libraries, *flags, cwd=self.directory)

    def wheel(self):
        path = self.directory / "demo-1.0-cp311-abi3-manylinux_2_28_x86_64.whl"
        with zipfile.ZipFile(path, "w") as wheel:
            wheel.writestr("demo-1.0.dist-info/METADATA", "Name: demo\nVersion: 1.0\n")
            for member, file in self.files.items():
                wheel.write(self.directory / file, member)
        return path


LOAD = "import _ctypes, sys; _ctypes.dlopen(sys.argv[1], 2); print(open('/proc/self/maps').read())"


def complaint_of_glibc(directory, members):
    """The extension is loaded first, and then each library that nothing has brought in."""
    mapped = ""
    for path in (directory / member for member in members):
        if f"{path}\n" not in mapped:
            done = subprocess.run(
                [sys.executable, "-IS", "-c", LOAD, path], capture_output=True, text=True
            )
            if done.returncode:
                return done.stderr
            mapped += done.stdout
    return ""


def test_needs_agrees_with_the_real_loader(project, tmp_path):
    complaints = []
    for seed in SEEDS:
        (directory := tmp_path / str(seed)).mkdir()
        wheel = (graph := Graph(directory, seed)).wheel()
        members = sorted(graph.files, key=lambda member: member != "demo/_c.so")
        complaints.append(said := complaint_of_glibc(project.unpack(wheel), members))
        (ours,) = project.run("needs", wheel, "--json", status=int(bool(said))).json["wheels"]
        names = [each["name"].replace("@", " ").split()[0] for each in ours["unmet"]]
        assert ours["ok"] or any(name in said for name in names), (seed, said, ours)
    assert len(SEEDS) / 5 < complaints.count("") < len(SEEDS) * 4 / 5
    for kind in ("cannot open shared object", "undefined symbol", "' not found"):
        assert any(kind in complaint for complaint in complaints)
