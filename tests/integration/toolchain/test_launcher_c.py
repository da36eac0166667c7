"""A launcher picks as wheelkiln predicts, and loads all that the plain binary would."""

import json
import sys
import sysconfig
from itertools import product
from types import SimpleNamespace

import pytest
from support.commands import run
from support.project import module_source
from support.standins import torch_wheel
from support.tools import new_venv
from support.wheels import make_wheel

from wheelkiln.rewrite.builds.binding import PlainBuild
from wheelkiln.rewrite.builds.joining import join
from wheelkiln.rewrite.builds.launchers import Compiling
from wheelkiln.wheel.builds import (
    TENSORFLOW,
    TORCH,
    Build,
    Release,
    find_refusal,
    pick,
    read_builds,
)
from wheelkiln.wheel.model import Wheel
from wheelkiln.wheel.wheelfile import open_wheel
from wheelkiln.wheel.writer import write_wheel

NAME = f"demo-1.0-py3-none-{sysconfig.get_platform().replace('-', '_')}.whl"
FOR_TORCH = Build((Release(TORCH, "2.99.0"),), "")
LOAD = """
import ctypes, os, sys
sys.excepthook = lambda kind, error, _: print(f"{kind.__name__}: {error}", file=sys.stderr)
load = lambda name: ctypes.CDLL(os.path.abspath(name))
"""


class Bench:
    """Makes wheels of binaries that count as built on a framework, and runs them beside one."""

    def __init__(self, directory):
        self.directory = directory
        self.site = directory / "site [ü] of mine"

    def library(self, source, *flags, language="c"):
        (self.directory / "source").write_text(source)
        options = ("-shared", "-fPIC", f"-I{sysconfig.get_path('include')}", "-Wl,--no-as-needed")
        run(
            "gcc",
            *options,
            "-x",
            language,
            "source",
            "-x",
            "none",
            *flags,
            "-o",
            "out.so",
            cwd=self.directory,
        )
        return (self.directory / "out.so").read_bytes()

    def install(self, *builds):
        """Join pairs of a build and its members, unpack the result, and return its list."""
        plain = []
        for build, members in builds:
            path = make_wheel(self.directory, {}, name=NAME)
            with open_wheel(path) as opened:
                wheel = Wheel.read(opened)
                files = {name: opened.read_member(name) for name in wheel.members}
            declared = {name: [build.releases[0].framework] for name in members}
            plain.append(PlainBuild(wheel._replace(members=files | members), build, declared))
        compiling = Compiling(SimpleNamespace(command=["gcc"]), {}, self.directory / "work")
        self.wheel = write_wheel(join(plain, compiling), self.directory, epoch=315532800)
        with open_wheel(self.wheel) as opened:
            opened.zip.extractall(self.site)
            return read_builds(opened)

    def write(self, files):
        for name, content in files.items():
            (self.site / name).parent.mkdir(parents=True, exist_ok=True)
            (self.site / name).write_bytes(
                content.encode() if isinstance(content, str) else content
            )

    def torch(self, version="2.99.0", cuda=""):
        text = f"__version__ = '{version}'\ncuda = {cuda or None!r}\n"
        self.write({"torch/__init__.py": "from torch import version", "torch/version.py": text})

    def python(self, code, status=0):
        result = run(sys.executable, "-SBc", LOAD + code, cwd=self.site, status=status)
        return result.stderr if status else result.stdout.strip()


@pytest.fixture
def bench(tmp_path):
    bench = Bench(tmp_path)
    bench.torch()
    return bench


@pytest.mark.parametrize("cudas", [("", "12", "13"), ("13", "12"), ("12", "")])
@pytest.mark.parametrize("uses_torch_cuda", [False, True])
def test_pick_agrees_with_the_launcher(bench, cudas, uses_torch_cuda):
    bench.write({"torch/libc10_cuda.so": bench.library("", "-Wl,-hlibc10_cuda.so")})
    linking = (bench.site / "torch/libc10_cuda.so", "-Wl,-rpath,$ORIGIN/../torch")
    plain = []
    for number, (version, cuda) in enumerate([("2.98.0", "12"), *product(["2.99.0"], cudas)]):
        library = bench.library(
            f"int which() {{ return {number}; }}", *(linking if cuda and uses_torch_cuda else ())
        )
        plain.append((Build((Release(TORCH, version, cuda),), cuda), {"demo/liba.so": library}))
    builds = bench.install(*plain)
    assert any(build.uses_torch_cuda for build in builds) == uses_torch_cuda

    code = "try: print(load('demo/liba.so').which())\nexcept ImportError: print('refused')"
    for version, cuda in product(("2.97.0", "2.98.1", "2.99.1"), ("", "12", "13", "14")):
        bench.torch(version, cuda and f"{cuda}.1")
        installed = {TORCH: Release(TORCH, version, cuda)}
        picked = pick(builds, installed)
        is_refused = find_refusal(picked, "demo/liba.so", installed)
        assert bench.python(code) == ("refused" if is_refused else str(builds.index(picked)))


def test_a_library_may_export_any_name_and_be_linked_by_another_package(bench):
    source = "int library = 4; int load() { return 3; } int rank() { return 2; }"
    bench.install((FOR_TORCH, {"demo/liba.so": bench.library(source)}))
    user = "int load(); extern int library; int use() { return load() + library; }"
    linking = (f"-L{bench.site}/demo", "-la", "-Wl,-rpath,$ORIGIN/demo")
    bench.write({"user.so": bench.library(user, *linking)})
    assert bench.python("print(load('demo/liba.so').rank())") == "2"
    assert bench.python("print(load('user.so').use())") == "7"


def test_ctypes_gets_the_loaders_error_and_can_try_again(bench):
    bench.write({"libgone.so": bench.library("int gone() { return 5; }", "-Wl,-hlibgone.so")})
    library = bench.library("int gone(); int use() { return gone(); }", bench.site / "libgone.so")
    bench.install((FOR_TORCH, {"demo/liba.so": library}))
    code = """
for attempt in range(2):
    try: load('demo/liba.so')
    except OSError as error: print(str(error).split(':')[0])
load('libgone.so')
print(load('demo/liba.so').use())
"""
    assert bench.python(code).split() == ["libgone.so", "libgone.so", "5"]


def test_a_library_that_is_opened_by_hand_serves_one_without_an_rpath(bench):
    base = bench.library("int base() { return 6; }", "-Wl,-hlibbase.so")
    (bench.directory / "libbase.so").write_bytes(base)
    user = bench.library("int base(); int use() { return base(); }", "libbase.so")
    bench.install((FOR_TORCH, {"demo/lib/libbase.so": base, "demo/libuser.so": user}))
    assert bench.python("load('demo/lib/libbase.so'); print(load('demo/libuser.so').use())") == "6"


def test_an_import_keeps_its_flags_its_name_and_pickling(bench):
    source = module_source("8", "int never(); int lazily() { return never(); }")
    bench.install(
        (FOR_TORCH, {"demo/_core.so": bench.library(source, "-Wl,-z,lazy", language="c++")})
    )
    assert "undefined symbol" in bench.python("import demo._core", status=1)
    code = """
import pickle, sys
sys.setdlopenflags(os.RTLD_LAZY | os.RTLD_GLOBAL)
from demo import _core
print(_core.__name__, pickle.loads(pickle.dumps(_core.answer))(), 'torch' in sys.modules)
print(hasattr(ctypes.CDLL(None), '_Z6lazilyv'))
"""
    assert bench.python(code).split() == ["demo._core", "8", "False", "True"]


def test_a_torch_that_lies_elsewhere_is_asked_for_its_release(bench):
    bench.install((FOR_TORCH, {"demo/_core.so": bench.library(module_source(), language="c++")}))
    bench.torch("2.98.0")
    (bench.site / "elsewhere").mkdir()
    (bench.site / "torch").rename(bench.site / "elsewhere/torch")
    code = "import sys; sys.path.append('elsewhere'); import demo._core"
    assert "but this is torch 2.98.0" in bench.python(code, status=1)
    assert bench.python("from demo import _core; print(_core.answer())") == "42"


def test_tensorflow_spells_a_prerelease_in_its_own_way(bench):
    build = Build((Release(TENSORFLOW, "2.99.0rc1"),), "")
    bench.install((build, {"demo/liba.so": bench.library("")}))
    code = "import tensorflow.python.framework.versions; load('demo/liba.so')"
    for version, status in (("2.99.0-rc1", 0), ("2.99.0-rc10", 1), ("2.99.0", 1)):
        bench.write({"tensorflow/python/framework/versions.py": f"__version__ = '{version}'"})
        assert ("but this is TensorFlow" in bench.python(code, status)) == bool(status)


def test_verify_loads_a_cpu_build_although_the_only_torch_picks_another(bench, project):
    torch_wheel(bench.directory, "1.79.0", cuda="13.0")
    releases = (Release(TORCH, "1.79.0", "13"),)
    faulty = bench.library("int gone(); int use() { return gone(); }")
    bench.install(
        (Build(releases, "13"), {"demo/liba.so": bench.library("")}),
        (Build(releases, ""), {"demo/liba.so": faulty}),
    )
    env = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": bench.directory}
    result = project.run("verify", bench.wheel, "--json", env=env, status=1)
    (wheel,) = json.loads(result.stdout)["wheels"]
    assert [finding["rule"] for finding in wheel["findings"]] == ["not-picked", "load"]
    assert "load demo/liba.so (torch1.79-cu13)" in wheel["passed"]
    assert result.stderr.count("Installing torch") == 1


def test_pyinstaller_freezes_every_build_and_runs_the_projects_own_hooks(bench):
    bench.site = bench.site.rename(bench.directory / "site")  # PyInstaller takes [ü] for a pattern.
    hook = f"datas = [({str(bench.site / 'demo/note.txt')!a}, 'demo')]".encode()
    early_hook = b"def pre_safe_import_module(api): print('own hook')"
    own = {
        "demo/__init__.py": b"",
        "demo/note.txt": b"noted",
        "demo/hooks/__init__.py": b"import os\ndef find(): return [os.path.dirname(__file__)]",
        "demo/hooks/hook-demo.py": hook,
        "demo/hooks/pre_safe_import_module/hook-demo.py": early_hook,
        "demo-1.0.dist-info/entry_points.txt": b"[pyinstaller40]\nhook-dirs = demo.hooks:find\n",
    }
    plain = []
    for minor in (98, 99):
        binaries = {
            "demo/_core.so": bench.library(module_source(str(minor)), language="c++"),
            "demo/liba.so": bench.library(f"int which() {{ return -{minor}; }}"),
        }
        plain.append((Build((Release(TORCH, f"2.{minor}.0"),), ""), own | binaries))
    bench.install(*plain)
    (bench.directory / "main.py").write_text(
        "import ctypes, demo._core\n"
        "home = demo.__path__[0]\n"
        "print(demo._core.answer(), ctypes.CDLL(home + '/liba.so').which())\n"
        "print(open(home + '/note.txt').read())"
    )
    python = new_venv(bench.directory / "venv", "pyinstaller")
    env = {"PYTHONPATH": bench.site, "PYINSTALLER_CONFIG_DIR": bench.directory / "cache"}
    # The contributed hook for torch would not know the stand-in.
    (bench.directory / "hook-torch.py").write_text("")
    freezing = ("-m", "PyInstaller", "--additional-hooks-dir=.", "main.py")
    assert "own hook" in run(python, *freezing, cwd=bench.directory, env=env).stdout
    bench.site.rename(bench.directory / "gone")
    assert run(bench.directory / "dist/main/main").stdout.split() == ["99", "-99", "noted"]
