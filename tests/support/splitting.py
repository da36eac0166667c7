"""Wheels that are too large, with libraries, GPU code or data as their bulk."""

import random
import shutil
import zipfile
from pathlib import Path

from support.commands import run
from support.tools import require_nvcc
from support.wheels import HEAD, make_wheel

LIMIT = 200 << 10
TAG = "py3-none-linux_x86_64"
_WHEEL = "Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {}\n"
# It keeps each container that the real runtime is handed.
SPY = """
static const unsigned char* handed[16];
static int count;
struct Wrapper { int magic, version; unsigned char *container, **linked_from; };
extern "C" void* __real___cudaRegisterFatBinary(void*);
extern "C" void* __wrap___cudaRegisterFatBinary(Wrapper* wrapper) {
    handed[count++] = wrapper->container;
    if (wrapper->version == 2)
        for (auto each = wrapper->linked_from; *each; each++) handed[count++] = *each;
    return __real___cudaRegisterFatBinary(wrapper);
}
extern "C" const unsigned char* container(int number) { return handed[number]; }
"""
LOAD = '''"""A package."""
from __future__ import annotations
import ctypes, hashlib, os
HERE = os.path.dirname(__file__)
'''
WITH_GPU_CODE = """
library = ctypes.CDLL(f"{HERE}/lib/libgpu.so")
library.container.restype = ctypes.c_void_p
RESULT = []
while start := library.container(len(RESULT)):
    size = 16 + ctypes.c_uint64.from_address(start + 8).value
    RESULT.append(hashlib.sha256(ctypes.string_at(start, size)).hexdigest())
"""
WITH_LIBRARIES = """
RESULT = [ctypes.CDLL(f"{HERE}/lib/libuser.so").total(), ctypes.CDLL(f"{HERE}/lib/libb.so.1").b()]
"""
WITH_DATA = """
RESULT = [hashlib.sha256(open(f"{HERE}/data/{n}.bin", "rb").read()).hexdigest() for n in range(3)]
"""
RESULT = "import demo; print(demo.RESULT)"


def noise(seed, size):
    return random.Random(seed).randbytes(size)


def table(seed, size, qualifier="const"):
    """An array that deflate cannot make smaller."""
    return (
        f"{qualifier} unsigned char table{seed}[] = {{{','.join(map(str, noise(seed, size)))}}};\n"
    )


def kernel(seed, size):
    code = f"__global__ void kernel{seed}(int* x) {{ *x = table{seed}[*x]; }}\n"
    return table(seed, size, "__device__") + code


def gpu_members(directory, *flags, size=90_000):
    """One library with four kernels of that size, as `nvcc -shared` makes it."""
    require_nvcc()
    sources = [directory / f"{seed}.cu" for seed in range(4)]
    for seed, source in enumerate(sources):
        source.write_text(kernel(seed, size))
    (directory / "spy.cpp").write_text(SPY)
    nvcc = shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc"
    flags += ("-gencode=arch=compute_80,code=sm_80", "-Xcompiler=-fPIC", "-shared")
    linking = "-Xlinker=--wrap=__cudaRegisterFatBinary,-s"
    run(nvcc, *flags, linking, *sources, "spy.cpp", "-o", "libgpu.so", cwd=directory)
    return {
        "demo/__init__.py": (LOAD + WITH_GPU_CODE).encode(),
        "demo/lib/libgpu.so": (directory / "libgpu.so").read_bytes(),
    }


def library_members(directory, compiler="gcc"):
    """Three libraries of 120 kB, which link each other by versioned symbols."""
    sources = {
        "libb.so.1": table(1, 120_000)
        + "int b(void) { return table1[7]; } __thread int own = 3;"
        + "_Alignas(256) char wide[8];",
        "liba.so": table(2, 120_000) + "int b(void); int a(void) { return table2[7] + b(); }",
        "libuser.so": table(3, 120_000)
        + "int a(void), b(void); extern __thread int own;"
        + "int total(void) { return table3[7] + a() + b() + own; }",
    }
    (directory / "versions").write_text(
        "DEMO_1 { global: a; b; own; total; wide; table*; local: *; };"
    )
    linked = []
    for name, source in sources.items():
        (directory / "source.c").write_text(source)
        flags = f"-Wl,-soname,{name},-rpath,$ORIGIN,--version-script=versions"
        run(compiler, "-shared", "-fPIC", "source.c", *linked, flags, "-o", name, cwd=directory)
        linked.append(name)
    members = {f"demo/lib/{name}": (directory / name).read_bytes() for name in sources}
    return {"demo/__init__.py": (LOAD + WITH_LIBRARIES).encode(), **members}


def data_members(seed=0):
    members = {f"demo/data/{number}.bin": noise(seed + number, 120_000) for number in range(3)}
    return {"demo/__init__.py": (LOAD + WITH_DATA).encode(), **members}


def big_wheel(directory, members, version="1.0", tag=TAG, metadata=""):
    info = {f"demo-{version}.dist-info/WHEEL": _WHEEL.format(tag).encode()}
    metadata = HEAD.replace("Version: 1.0", f"Version: {version}") + metadata
    return make_wheel(
        directory, members | info, name=f"demo-{version}-{tag}.whl", metadata=metadata
    )


def split(project, wheel, directory, limit=LIMIT):
    """The wheel and its parts, each of which is within the limit."""
    said = project.run("split", wheel, "-o", directory, f"--limit={limit}c", "--json").json
    assert said["bytes_before"] == wheel.stat().st_size
    paths = [Path(each["path"]) for each in said["wheels"]]
    assert [each["bytes"] for each in said["wheels"]] == [path.stat().st_size for path in paths]
    assert all(path.stat().st_size <= limit for path in paths)
    return paths


def members_of(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist()}
