"""Generates the benchmark's projects. Each tool gets the same sources and the same flags."""

import shutil
import sysconfig
from pathlib import Path

from wheel.wheelfile import WheelFile

CAPABILITIES = "sm_80,sm_89,compute_90"
GENCODES = [
    "-gencode=arch=compute_80,code=sm_80",
    "-gencode=arch=compute_89,code=sm_89",
    "-gencode=arch=compute_90,code=[sm_90,compute_90]",
]
CXX = ["module.cpp", *(f"part{n}.cpp" for n in range(20))]
CUDA = ["kernels0.cu", "kernels1.cu"]

_PART = """\
#include <cmath>
#include <vector>
double part{n}(int count) {{
  std::vector<double> values(count);
  for (int i = 0; i < count; i++) values[i] = std::sin(i * {n}.5);
  double sum = 0;
  for (double value : values) sum += value * value;
  return sum;
}}
"""
_KERNELS = """\
template <int N> __global__ void kernel{n}(float* x, int count) {{
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= count) return;
  float value = x[i];
  for (int k = 0; k < N; k++) value = value * value * 0.5f + k;
  x[i] = value;
}}
template <int N> void launch{n}(float* x, int count) {{
  kernel{n}<N><<<1, 256>>>(x, count);
  if constexpr (N > 1) launch{n}<N - 1>(x, count);
}}
void kernels{n}(float* x, int count) {{ launch{n}<12>(x, count); }}
"""
_MODULE = """\
#include <Python.h>
{declarations}
void kernels0(float*, int), kernels1(float*, int);
static PyObject* run(PyObject*, PyObject*) {{
  kernels0(nullptr, 0), kernels1(nullptr, 0);
  return PyFloat_FromDouble({calls});
}}
static PyMethodDef methods[] = {{{{"run", run, METH_NOARGS, nullptr}}, {{}}}};
static PyModuleDef definition = {{PyModuleDef_HEAD_INIT, "_core", nullptr, -1, methods}};
PyMODINIT_FUNC PyInit__core() {{ return PyModule_Create(&definition); }}
"""
_WHEELKILN = f"""\
extensions:
  bench._core: {{sources: ["*.cpp", "*.cu"]}}
defaults: {{uses: [cuda], cuda.capabilities: "{CAPABILITIES}"}}
"""
_CMAKE = f"""\
cmake_minimum_required(VERSION 3.25)
set(CMAKE_CUDA_ARCHITECTURES "80-real;89-real;90" CACHE STRING "")
project(bench CXX CUDA)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CUDA_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
find_package(Python COMPONENTS Interpreter Development.Module REQUIRED)
python_add_library(_core MODULE {" ".join(CXX + CUDA)} WITH_SOABI)
install(TARGETS _core DESTINATION bench)
"""
_MESON = f"""\
project('bench', 'cpp', 'cuda', default_options: ['cpp_std=c++17', 'cuda_std=c++17'])
python = import('python').find_installation(pure: false)
python.extension_module('_core', {CXX + CUDA}, cuda_args: {GENCODES},
  subdir: 'bench', install: true)
python.install_sources('bench/__init__.py', subdir: 'bench')
"""
_TORCH_WHEELKILN = """\
extensions:
  bench._core: {sources: ["*.cpp"], deps: [torch], precompiled_header: torch/extension.h}
"""
_TORCH_SETUP = """\
from glob import glob
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CppExtension
extensions = [CppExtension("bench._core", sorted(glob("*.cpp")))]
setup(name="bench", packages=["bench"], ext_modules=extensions,
      cmdclass={"build_ext": BuildExtension})
"""
_MESON_ARGS = 'setup = ["-Doptimization=2"]'


def _pyproject(backend: str, tool: str = "") -> str:
    system = f'[build-system]\nrequires = []\nbuild-backend = "{backend}"\n'
    return f'{system}[project]\nname = "bench"\nversion = "1.0"\n{tool}\n'


def _ninja(nvcc: Path) -> str:
    flags, include = "-std=c++17 -O2 -DNDEBUG -MD -MF $out.d", sysconfig.get_path("include")
    libraries = f"-L{nvcc.parents[1]}/lib64 -L{nvcc.parents[1]}/lib -lcudart_static"
    deps = "  depfile = $out.d\n  deps = gcc\n"
    gencodes = " ".join(f"'{flag}'" for flag in GENCODES)
    return (
        "builddir = build\n"
        f"rule cpp\n  command = c++ {flags} -fPIC -isystem {include} -c $in -o $out\n{deps}"
        f"rule cu\n  command = {nvcc} {flags} {gencodes} -Xcompiler=-fPIC -c $in -o $out\n{deps}"
        f"rule link\n  command = c++ -shared -s $in {libraries} -ldl -lrt -lpthread -o $out\n"
        + "".join(f"build build/{n}.o: {n.partition('.')[2]} {n}\n" for n in CUDA + CXX)
        + f"build build/_core.so: link {' '.join(f'build/{n}.o' for n in CUDA + CXX)}\n"
    )


def write(directory: Path, files: dict[str, str]) -> Path:
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
    return directory


def extension(directory: Path, tool: str, nvcc: Path) -> Path:
    """21 C++ and 2 CUDA files."""
    own = {
        "wheelkiln": {
            "pyproject.toml": _pyproject("wheelkiln.backend"),
            "wheelkiln.yaml": _WHEELKILN,
        },
        "scikit-build-core": {
            "pyproject.toml": _pyproject(
                "scikit_build_core.build", '[tool.scikit-build]\nbuild-dir = "build"'
            ),
            "CMakeLists.txt": _CMAKE,
        },
        "meson-python": {
            "pyproject.toml": _pyproject("mesonpy", f"[tool.meson-python.args]\n{_MESON_ARGS}"),
            "meson.build": _MESON,
        },
        "ninja": {"build.ninja": _ninja(nvcc)},
    }[tool]
    module = _MODULE.format(
        declarations="\n".join(f"double part{n}(int);" for n in range(20)),
        calls=" + ".join(f"part{n}(9)" for n in range(20)),
    )
    sources = {
        **{f"part{n}.cpp": _PART.format(n=n) for n in range(20)},
        **{f"kernels{n}.cu": _KERNELS.format(n=n) for n in range(2)},
    }
    return write(directory, {"bench/__init__.py": "", "module.cpp": module, **sources, **own})


def packed_files(directory: Path, unpacked: Path) -> Path:
    """A project whose packages are the contents of somebody's wheel."""
    shutil.copytree(unpacked, directory, ignore=shutil.ignore_patterns("*.dist-info"))
    packages = sorted(path.name for path in directory.iterdir())
    return write(
        directory,
        {
            "pyproject.toml": _pyproject("wheelkiln.backend"),
            "wheelkiln.yaml": f"packages: {packages}",
        },
    )


def many_sources(directory: Path, count: int) -> Path:
    """Its launcher compiles once and then copies: only the unchanged build is of interest."""
    launcher = """\
#!/bin/sh
for word; do source=$flag flag=$object object=$word; done
[ -e empty.o ] || cc -c -x c /dev/null -o empty.o
echo "$object: $source" > "${object%.o}.d"
exec cp empty.o "$object"
"""
    config = (
        "libraries: {many: {shared: true, sources: ['src/**/*.c']}}\ndefaults: {launcher: ./copy}"
    )
    sources = {f"src/d{n // 100}/f{n}.c": "" for n in range(count)}
    files = {"pyproject.toml": _pyproject("wheelkiln.backend"), "wheelkiln.yaml": config}
    write(directory, {**files, **sources, "bench/__init__.py": "", "copy": launcher})
    (directory / "copy").chmod(0o755)
    return directory


def small_wheel(directory: Path, version: str) -> Path:
    """Write a wheel that holds nothing but valid metadata, and return its path."""
    info = f"bench-{version}.dist-info"
    members = {
        f"{info}/METADATA": f"Metadata-Version: 2.4\nName: bench\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    directory.mkdir(exist_ok=True)
    path = directory / f"bench-{version}-py3-none-any.whl"
    with WheelFile(path, "w") as wheel:  # It adds the RECORD.
        for name, text in members.items():
            wheel.writestr(name, text)
    return path


def torch_extension(directory: Path, tool: str) -> Path:
    """Eight C++ files that include torch/extension.h. Each tool takes its own default flags."""
    head = "#include <torch/extension.h>\n"
    operator = """\
torch::Tensor op{n}(const torch::Tensor& x) {{
  TORCH_CHECK(x.is_contiguous(), "x must be contiguous");
  auto y = torch::empty_like(x);
  AT_DISPATCH_FLOATING_TYPES(x.scalar_type(), "op{n}", [&] {{
    auto *in = x.data_ptr<scalar_t>(), *out = y.data_ptr<scalar_t>();
    for (int64_t i = 0; i < x.numel(); i++) out[i] = in[i] * {n} + 1;
  }});
  return y;
}}
"""
    module = "".join(f"torch::Tensor op{n}(const torch::Tensor&);\n" for n in range(7))
    bound = "".join(f'  m.def("op{n}", op{n});\n' for n in range(7))
    files = {f"op{n}.cpp": head + operator.format(n=n) for n in range(7)}
    files["module.cpp"] = f"{head}{module}PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {{\n{bound}}}\n"
    if tool == "wheelkiln":
        files["pyproject.toml"] = _pyproject("wheelkiln.backend")
        files["wheelkiln.yaml"] = _TORCH_WHEELKILN
    else:
        files["setup.py"] = _TORCH_SETUP
    return write(directory, {"bench/__init__.py": "", **files})
