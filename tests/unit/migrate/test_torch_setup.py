"""`init --take-over` on a setup.py that uses torch's extensions."""

from textwrap import dedent

import pytest
import tomlkit

from wheelkiln.cli import main
from wheelkiln.config import load_project, texts
from wheelkiln.patterns import expand

HEAD = (
    "import glob, os, sys, torch; import os.path as osp; from pathlib import Path;"
    " from setuptools import setup, Extension;"
    " from torch.utils.cpp_extension import CppExtension, CUDAExtension, CUDA_HOME\n"
)
TREE = {
    "demo/__init__.py": "",
    "csrc/a.cpp": "PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {}",
    "csrc/b.cpp": "",
    "csrc/gpu/k.cu": "",
    "csrc/gpu/l.cu": "PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {}",
    "inc/a.h": "",
}


@pytest.fixture
def init(project, capsys):
    """Gives the targets and what was said. The text starts on line 2 of setup.py."""

    def take_over(text):
        project.write({**TREE, "setup.py": HEAD + dedent(text).removeprefix("\n")})
        assert main(["-C", str(project.root), "init", "--take-over", "--url=file:///w"]) == 0
        said = capsys.readouterr().err
        assert main(["-C", str(project.root), "configs"]) == 0
        return {target.name.text: target for target in load_project(project.root).targets}, said

    return take_over


def files(project, target):
    return [file for pattern in texts(target.sources) for file in expand(project.root, pattern)]


def written(project):
    return (project.root / "wheelkiln.yaml").read_text()


@pytest.mark.parametrize(
    "sources",
    [
        '["csrc/a.cpp"] + ["./csrc/b.cpp"]',
        'sorted(glob.glob(os.path.join(os.path.dirname(__file__), "csrc", "*.cpp")))',
        'glob.glob("**/*.cpp", recursive=True)',
        '[osp.join("csrc", f"{name}.cpp") for name in "a b x".split() if name != "x"]',
        '[str(p) for p in (Path(__file__).resolve().parent / "csrc").rglob("*.cpp")]',
        '["csrc/%s.cpp" % "a", *("csrc/{}.cpp".format("b"),)]',
        '["win.cpp"] if sys.platform == "win32" else glob.glob("csrc/*.cpp")',
    ],
)
def test_sources_are_worked_out(project, init, sources):
    targets, said = init(f'name = "demo"\nCppExtension(name + "._C", {sources})')
    assert files(project, targets["demo._C"].under(set())) == ["csrc/a.cpp", "csrc/b.cpp"]
    assert "warning" not in said


def test_one_extension_with_and_without_cuda(project, init):
    targets, said = init("""
        def extensions(level="-O3"):
            kind, sources = CppExtension, glob.glob("csrc/*.cpp")
            macros, flags = [("TEXT", '"a, b"')], {"cxx": [level, "-Wl,-x", "-std=c++20"]}
            if torch.cuda.is_available() and CUDA_HOME is not None:
                kind = CUDAExtension
                sources += ["csrc/gpu/k.cu"]
                macros.append(("WITH_CUDA", None))
                flags["nvcc"] = ["--use_fast_math", "-gencode", "arch=compute_86,code=sm_86"]
                flags["nvcc"].extend(["-rdc=true", "-Xcompiler", "-fopenmp"])
            else:
                flags["cxx"] += ["-DCPU"]
            return [kind("demo._C", sources, include_dirs=[osp.abspath("inc")],
                         define_macros=macros,
                         extra_compile_args=flags, libraries=["m", "cublas", "c10"])]
        setup(name="demo", version="2.1", install_requires=["numpy"], ext_modules=extensions())
    """)
    cpu, cuda = (targets["demo._C"].under(true) for true in (set(), {"cuda"}))

    assert files(project, cuda) == [*files(project, cpu), "csrc/gpu/k.cu"]
    assert texts(cpu.include_dirs) == ("inc",)
    assert (cpu.defines, cuda.defines) == ({"TEXT": '"a, b"'}, {**cpu.defines, "WITH_CUDA": None})
    assert texts(cpu.cxxopts) == ("-O3", "-Wl,-x", "-DCPU")
    assert texts(cuda.cxxopts) == ("-O3", "-Wl,-x")
    assert (texts(cpu.deps), texts(cuda.deps)) == (("torch",), ("torch", "cublas"))
    assert texts(cpu.linkopts) == ("-lm",)
    for setting in (
        'cuda.copts: ["--use_fast_math", "-Xcompiler", "-fopenmp"]',
        *("cuda.capabilities: [sm_86]", "cuda.separable: true", "cxx_standard: c++20"),
        "dependencies: [numpy]",
    ):
        assert f"\n  {setting}\n" in written(project)
    assert written(project).count("cuda.capabilities") == 1
    table = tomlkit.parse((project.root / "pyproject.toml").read_text())["project"]
    assert (table["name"], table["version"], table["dynamic"]) == ("demo", "2.1", ["dependencies"])
    assert "warning" not in said


@pytest.mark.parametrize(
    ("line", "listed"),
    [
        ("flags += helper.flags()", "helper.flags()"),
        ("flags = flags + [helper.flag]", "helper.flag"),
        ('if helper.is_new(): flags.append("-DNEW")', "flags.append('-DNEW')"),
        ('for each in helper.all(): flags += ["-DX"]', "flags += ['-DX']"),
        ("helper.add_to(flags)", "helper.add_to(flags)"),
        ('flags += ["-include", helper.header]', "-include"),
        ('flags += os.getenv("MORE", "").split()', "os.getenv('MORE', '')"),
        ('flags += ["-std=c++14"]', "-std=c++14"),
        ('flags += ["-arch=Ampere9"]', "-arch=Ampere9"),
        (r'flags += ["-Da\nb"]', "-Da"),
        ('more["include_dirs"] = ["/opt/other"]', "/opt/other"),
        ('more["include_dirs"] = ["gone"]', "gone"),
        ('more["define_macros"] = [("A", helper.a)]', "helper.a"),
        ('setup(install_requires=["numpy", *helper.needs()])', "helper.needs()"),
        ("setup(version=helper.version)", "helper.version"),
        ("more = helper.options()", "helper.options()"),
        ('CppExtension(helper.name, ["csrc/b.cpp"])', "CppExtension(helper.name"),
        ('CppExtension("demo.gone", ["gone.cpp"])', "gone.cpp"),
        ('def unused(): CUDAExtension("demo.x", [])', "CUDAExtension('demo.x'"),
    ],
)
def test_the_rest_is_listed_with_its_line(project, init, line, listed):
    targets, said = init(f"""
        flags, more = ["-O3"], {{}}
        {line}
        CppExtension("demo._C", ["csrc/a.cpp"], extra_compile_args=flags + ["-g"], **more)
    """)
    assert list(targets) == ["demo._C"]
    assert texts(targets["demo._C"].under(set()).cxxopts) == ("-O3", "-g")
    for text in (said, written(project)):
        assert any("setup.py:3: " in each and listed in each for each in text.splitlines())


@pytest.mark.parametrize(
    ("flag", "capabilities"),
    [
        ("-gencode=arch=compute_90,code=compute_90", "ptx_90"),
        ("--generate-code=arch=compute_90,code=[sm_90,compute_90]", "compute_90"),
        ("-arch=sm_80", "compute_80"),
    ],
)
def test_flags_that_choose_gpus_become_capabilities(project, init, flag, capabilities):
    init(f'CUDAExtension("demo._C", ["csrc/gpu/l.cu"], extra_compile_args=["{flag}"])')
    assert f"cuda.capabilities: [{capabilities}]" in written(project)


def test_a_test_that_guards_a_cuda_extension_means_cuda(project, init):
    targets, said = init("""
        Extension("demo.plain", ["csrc/a.cpp"])
        if helper.has_nvcc():
            CUDAExtension("demo.k", ["csrc/a.cpp", "csrc/gpu/k.cu"],
                          extra_compile_args={"nvcc": ["-lineinfo", "-DK"]})
            CUDAExtension("demo.l", ["csrc/gpu/l.cu"], extra_compile_args=["-lineinfo"])
    """)
    assert [name for name, each in targets.items() if each.under(set()).sources] == ["demo.plain"]
    assert targets["demo.plain"].under({"cuda"}).deps == ()
    assert 'cuda.copts: ["-lineinfo"]' in written(project)
    assert "setup.py:3: `helper.has_nvcc()`" in said
    assert "setup.py:5: `-DK` is left out" in said


@pytest.mark.parametrize(
    "code",
    [
        'open("ran", "w"); os.system("touch ran"); Path("ran").touch()',
        "def again(): return again()\nagain()",
        'text = "ab"\n' + "text = text + text\n" * 60,
        "while True: pass",
    ],
    ids=["effects", "recursion", "growth", "loop"],
)
def test_nothing_is_run(project, init, monkeypatch, code):
    monkeypatch.chdir(project.root)
    targets, _ = init(f'{code}\nCppExtension("demo._C", ["csrc/a.cpp"])')
    assert "demo._C" in targets
    assert not (project.root / "ran").exists()


def test_a_dynamic_version_that_setup_py_gave_is_kept(project, init):
    project.write({"pyproject.toml": '[project]\nname = "demo"\ndynamic = ["version"]\n'})
    init('setup(version="0.3", ext_modules=[CUDAExtension("demo._C", ["csrc/gpu/l.cu"])])')
    assert 'version = "0.3"' in (project.root / "pyproject.toml").read_text()
    assert "\n  uses: [cuda]" in written(project)


def test_torch_is_no_longer_installed_for_the_build(project, init):
    project.write({"pyproject.toml": '[build-system]\nrequires = ["torch>=2", "torch-x"]\n'})
    _, said = init('CppExtension("demo._C", ["csrc/a.cpp"])')
    assert load_project(project.root).build_system["requires"][1:] == ["torch-x"]
    assert "torch>=2 is no build requirement" in said


def test_without_take_over_the_backend_stays_and_the_choice_is_named(project):
    project.write({**TREE, "setup.py": HEAD})
    assert "init --take-over" in project.run("init").stderr
    assert not (project.root / "pyproject.toml").exists()


@pytest.mark.parametrize(("code", "warns"), [("TORCH_LIBRARY(demo, m) {}", False), ("", True)])
def test_registering_operators_counts_as_a_module(project, init, code, warns):
    project.write({"ops.cpp": code})
    _, said = init('CppExtension("demo._C", ["ops.cpp"])')
    assert ("seems to define no module" in said) == warns


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ('os.environ["TORCH_CUDA_ARCH_LIST"] = "8.0;9.0+PTX"', "capabilities: [sm_80, compute_90]"),
        ('os.environ.setdefault("TORCH_CUDA_ARCH_LIST", "Turing")', "capabilities: [compute_75]"),
        ('os.environ["TORCH_CUDA_ARCH_LIST"] = helper.gpus()', "list the GPUs in"),
        ('os.environ["TORCH_CUDA_ARCH_LIST"] = "many"', "list the GPUs in"),
        ('if helper.old: os.environ["TORCH_CUDA_ARCH_LIST"] = "8.0"', "list the GPUs in"),
        ('os.environ["CXX"] = "clang++"', "the setting env"),
    ],
)
def test_a_variable_that_the_file_sets_is_converted_or_listed(project, init, line, expected):
    init(f'{line}\nCUDAExtension("demo._C", ["csrc/gpu/l.cu"])')
    assert expected in written(project)


def test_metadata_is_converted(project, init):
    project.write({"README.md": "# Demo"})
    _, said = init("""
        setup(name="demo", version="1", description="Adds", license="mit", keywords="a, b",
            long_description=open("README.md").read(), author="Ada", author_email="a@example.org",
            url="https://example.org", extras_require={"test": ["pytest"]},
            entry_points={"console_scripts": ["demo = demo:main"], "plugins": "p=demo"},
            ext_modules=[CppExtension("demo._C", ["csrc/a.cpp"])])
    """)
    assert tomlkit.parse((project.root / "pyproject.toml").read_text())["project"] == {
        "name": "demo",
        "version": "1",
        "requires-python": ">=3.11",
        "description": "Adds",
        "readme": "README.md",
        "license": "MIT",
        "keywords": ["a", "b"],
        "authors": [{"name": "Ada", "email": "a@example.org"}],
        "urls": {"Homepage": "https://example.org"},
        "optional-dependencies": {"test": ["pytest"]},
        "scripts": {"demo": "demo:main"},
        "entry-points": {"plugins": {"p": "demo"}},
        "dynamic": ["dependencies"],
    }
    assert "warning" not in said


@pytest.mark.parametrize(
    ("argument", "listed"),
    [
        ('license="Our own"', "license"),
        ("author=helper.author", "helper.author"),
        ('extras_require={"a": [helper.b]}', "extras_require"),
        ('entry_points={"console_scripts": ["demo"]}', "entry_points"),
    ],
)
def test_metadata_that_does_not_fit_is_listed(init, argument, listed):
    _, said = init(f'setup({argument}, ext_modules=[CppExtension("demo._C", ["csrc/a.cpp"])])')
    assert f"setup.py:2: `{listed}` is left out" in said


def test_a_macro_keeps_the_text_that_setup_py_gave_it(init):
    macros = {"A": "ON", "B": None, "C": "1", "D": "x y=z", "E": "", "F": "null"}
    extension = f"CppExtension('demo._C', ['csrc/a.cpp'], define_macros={list(macros.items())})"
    targets, _said = init(f"setup(name='demo', version='1', ext_modules=[{extension}])")
    assert targets["demo._C"].under_any_build().defines == macros
