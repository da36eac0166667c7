"""Containers move out of finished libraries, whichever tools made them, or a reason is given."""

import shutil

import pytest
from support.commands import run
from support.tools import TOOLCHAINS, gpu_targets, require, require_nvcc, with_toolchain

from wheelkiln.gpu.nvidia.wrappers import Immovable
from wheelkiln.rewrite.builds.sharing import share_gpu_code
from wheelkiln.rewrite.containers import find_movable, move_containers
from wheelkiln.wheel.builds import Build, BuiltBinary

CUDA_12 = TOOLCHAINS / "cuda-12.9"
KERNEL = """
__attribute__((device)) int table[40000] = {1};
__attribute__((global)) void kernel(int* x) { *x = table[*x]; }
"""
# This takes the runtime's place, and prints the container that it is handed.
RUNTIME = """
#include <stdio.h>
void* __cudaRegisterFatBinary(unsigned char** wrapper) {
    size_t size = 16 + *(size_t*)(wrapper[1] + 8);
    for (size_t i = 0; i < size; i++) printf("%02x", wrapper[1][i]);
    puts("");
    return wrapper;
}
"""
OTHER_CALLS = """__cudaRegisterFatBinaryEnd __cudaUnregisterFatBinary __cudaRegisterFunction
    __cudaRegisterVar
    __cudaPopCallConfiguration __cudaInitModule __cudaGetKernel __cudaLaunchKernel cudaLaunchKernel
"""
# It loads each library twice, and leaves the first one's data library loaded.
LOADER = """
#include <dlfcn.h>
#include <stdio.h>
int main(int count, char** paths) {
    for (int i = 2; i < 2 * count; i++) {
        void* library = dlopen(paths[i / 2], RTLD_NOW);
        if (!library) return puts(dlerror());
        if (i > 3) dlclose(library);
    }
}
"""


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    require_nvcc()
    directory = tmp_path_factory.mktemp("sources")
    others = "".join(f"void {name}(void) {{}}\n" for name in OTHER_CALLS.split())
    for name, text in (("kernel.cu", KERNEL), ("runtime.c", RUNTIME + others), ("main.c", LOADER)):
        (directory / name).write_text(text)
    return directory


def compile_kernel(sources, directory, *command):
    run(*command, "-c", sources / "kernel.cu", "-o", directory / "kernel.o")
    return directory / "kernel.o"


def nvcc(*flags):
    return (
        shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc",
        "-arch=sm_80",
        "-Xcompiler=-fPIC,-fno-threadsafe-statics,-fno-exceptions",
        *flags,
    )


@pytest.fixture(scope="module")
def kernel(sources):
    return compile_kernel(sources, sources, *nvcc())


def link(kernel, sources, directory, *flags, compiler="gcc"):
    inputs = (kernel, sources / "runtime.c", "-fPIC")
    run(compiler, "-shared", *inputs, *flags, "-o", directory / "one.so")
    return directory / "one.so"


def assert_moves(one, sources, compiler="gcc", emulator=()):
    directory = one.parent
    two = directory / "two.so"
    shutil.copy(one, two)
    run(compiler, sources / "main.c", "-ldl", "-o", directory / "main")
    loading = (*emulator, directory / "main", one, two)
    before = run(*loading).stdout
    assert before.count("50ed55ba") >= 2

    library = move_containers([find_movable(one), find_movable(two)], directory)
    assert run(*loading).stdout == before
    container = bytes.fromhex(before.split()[0])
    assert [path.read_bytes().count(container) for path in (one, two, library)] == [0, 0, 1]
    assert "sm_80" in gpu_targets(library)
    for path in (one, library):
        assert not run("readelf", "--all", "--wide", path).stderr
    if not emulator:  # Users strip what they have installed, and packagers patch it.
        assert not run("strip", one, library).stderr
        run(require("patchelf", "pip install patchelf"), "--add-needed", "libm.so.6", two)
        assert run(*loading).stdout == before


@pytest.mark.parametrize(
    "flags",
    [
        ["-s"],
        ["-g", "-Wl,-z,noseparate-code,-z,max-page-size=0x200000"],
        ["-Wl,--build-id=none,--spare-dynamic-tags=0"],
        ["-Wl,-z,pack-relative-relocs,-z,now"],
        ["-fuse-ld=gold", "-Wl,--hash-style=sysv,--enable-new-dtags,-rpath,/nowhere"],
    ],
)
def test_linkers(kernel, sources, tmp_path, flags):
    assert_moves(link(kernel, sources, tmp_path, *flags), sources)


@pytest.mark.parametrize(
    "options",
    [
        ["--set-rpath", "/nowhere" * 50],
        ["--set-soname=libone-0123456789.so", "--add-needed=libm.so.6"],
    ],
)
def test_a_library_that_patchelf_has_rearranged(kernel, sources, tmp_path, options):
    library = link(kernel, sources, tmp_path)
    words = [word for option in options for word in option.split("=")]
    run(require("patchelf", "pip install patchelf"), *words, library)
    assert_moves(library, sources)


def test_the_file_loses_the_room_of_its_containers(kernel, sources, tmp_path):
    library = link(kernel, sources, tmp_path)
    before = library.stat().st_size
    assert_moves(library, sources)
    assert (tmp_path / "two.so").stat().st_size < before - 100_000


def test_clang(sources, tmp_path):
    with_toolchain("cuda-12.9")
    toolkit = (f"--cuda-path={CUDA_12}/targets/x86_64-linux", f"--ptxas-path={CUDA_12}/bin/ptxas")
    flags = ("--cuda-gpu-arch=sm_80", "-fPIC", "-nocudalib", f"-B{CUDA_12}/bin", "-w")
    kernel = compile_kernel(sources, tmp_path, CUDA_12 / "bin/clang++", *toolkit, *flags)
    assert_moves(link(kernel, sources, tmp_path), sources)


def test_aarch64(sources, tmp_path):
    with_toolchain("arm")
    qemu = require("qemu-aarch64", "apt-get install qemu-user")
    gcc = str(TOOLCHAINS / "arm/bin/aarch64-conda-linux-gnu-gcc")
    kernel = compile_kernel(
        sources, tmp_path, *nvcc(f"-ccbin={gcc}", "--target-directory=x86_64-linux")
    )
    emulator = (qemu, "-L", TOOLCHAINS / "arm/aarch64-conda-linux-gnu/sysroot")
    assert_moves(link(kernel, sources, tmp_path, compiler=gcc), sources, gcc, emulator)


def test_what_cannot_move_gives_its_reason(kernel, sources, tmp_path):
    exposed = tmp_path / "exposed.o"
    run("objcopy", "--globalize-symbol=fatbinData", kernel, exposed)
    with pytest.raises(Immovable):
        find_movable(link(exposed, sources, tmp_path))


def test_code_that_cannot_move_stays_and_the_build_says_why(kernel, sources, tmp_path, capsys):
    library = link(kernel, sources, tmp_path, "-Wl,-z,nocombreloc")
    members = {"a.build": library, "b.build": library}
    builds = [Build((), "13", {"one.so": BuiltBinary(name)}) for name in members]
    assert share_gpu_code("one.so", builds, members, tmp_path) == builds
    assert list(members.values()) == [library, library]
    assert "larger: it was laid out by its linker in an unusual way" in capsys.readouterr().err
