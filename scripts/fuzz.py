"""Usage: fuzz.py PARSER [libFuzzer options]. Any error but a clear refusal is a finding."""

import io
import struct
import subprocess
import sys
import zipfile
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import atheris
import cramjam

with atheris.instrument_imports(include=["wheelkiln"]):
    from wheelkiln import sizes
    from wheelkiln.audit import breakdown
    from wheelkiln.audit.rules import upload
    from wheelkiln.binary import formats
    from wheelkiln.binary.sections import Unreadable
    from wheelkiln.binary.stripping import Stripper
    from wheelkiln.config.project import load_project
    from wheelkiln.config.resolve import resolve
    from wheelkiln.config.selection import Selection
    from wheelkiln.errors import Location, WheelkilnError
    from wheelkiln.gpu.amd import bundles
    from wheelkiln.gpu.nvidia import capabilities, dialects, fatbin
    from wheelkiln.gpu.vendors import AMD, NVIDIA, GpuVendor
    from wheelkiln.migrate.bazelrc.importing import import_bazelrc
    from wheelkiln.zenodo import rules

EXAMPLE = Path(__file__).parents[1] / "examples/fastops"
PLACE = Location("fuzz")
RC = """\
build --copt=-O1 --enable_platform_specific_config
common:linux --cxxopt '-std=c++17' --jobs=4 --action_env A=b
build:cuda --repo_env TF_NEED_CUDA=1 --repo_env=TF_CUDA_COMPUTE_CAPABILITIES="sm_80,compute_90"
build:x --config=cuda -c dbg --per_file_copt=+a.*,-b@-g0 \\
  --@local_config_cuda//:cuda_compiler=clang --cpu=k8 --repo_env CC=gcc # note
try-import %workspace%/none
"""


def read_and_edit(vendor: GpuVendor, data: bytes) -> None:
    """What was read must read again after an edit, with the kept images."""
    file = io.BytesIO(data)
    try:
        found = list(vendor.containers(file, 0, len(data)))
    except Unreadable:
        return
    for number, images in enumerate(found):
        if images and not vendor.oddity(file, images):
            found[number] = images[-1:]
            vendor.keep_only(file, images, images[-1:])
    again = vendor.containers(file, 0, len(data))
    assert [[i.label for i in each] for each in again] == [[i.label for i in e] for e in found]


def fuzz_fatbin(data: bytes, _: Path) -> None:
    read_and_edit(NVIDIA, data)


def fuzz_bundles(data: bytes, _: Path) -> None:
    read_and_edit(AMD, data)


def fuzz_stripping(data: bytes, directory: Path) -> None:
    with (directory / "binary").open("w+b", buffering=0) as file, suppress(Unreadable):
        file.write(data)
        if formats.sections(file, "elf"):
            Stripper(file).strip()


def fuzz_bazelrc(data: bytes, directory: Path) -> None:
    """What is imported must load, unless it names a config that does not exist."""
    (directory / "rc").write_bytes(data)
    for name in import_bazelrc(directory, directory / "rc", force=True).files:
        try:
            resolve(load_project(directory), Selection(None, (Path(name).stem,)), {})
        except WheelkilnError as error:
            assert "there is no config" in str(error) or "use each other" in str(error), error


def fuzz_capabilities(data: bytes, _: Path) -> None:
    for read in dialects.VARIABLES.values():
        words = read(data.decode(errors="surrogateescape"), PLACE)
        assert capabilities.canonical(words) == words


def fuzz_sizes(data: bytes, _: Path) -> None:
    size = sizes.parse_size(data.decode(errors="surrogateescape"), PLACE)
    assert sizes.parse_size(f"{size}c", PLACE) == size and sizes.exact(size)


def fuzz_config(data: bytes, directory: Path) -> None:
    (directory / "wheelkiln.yaml").write_bytes(data)
    project = load_project(directory)
    for variant in project.variants:
        resolve(project, Selection(variant), {})


def fuzz_zenodo(data: bytes, _: Path) -> None:
    rules.judge_file(data, "fuzz")


def fuzz_wheel(data: bytes, directory: Path) -> None:
    (wheel := directory / "a-1-py3-none-any.whl").write_bytes(data)
    list(upload.file_findings(wheel))
    breakdown.break_down(wheel)


def small_library() -> bytes:
    with TemporaryDirectory() as directory:
        command = [
            "cc",
            "-g",
            "-shared",
            "-nostdlib",
            "-Wl,-z,noseparate-code,-z,norelro",
            "-xc",
            "-",
        ]
        subprocess.run(command, input=b"int answer = 42;", cwd=directory, check=True)
        return Path(directory, "a.out").read_bytes()


def seeds() -> dict[str, bytes]:
    entry = struct.pack("<2HIQI8xI8xQ8xQ", 1, 0x101, 64, 8, 7, 80, 0x2000, 6) + b"\x60.entry\0"
    with zipfile.ZipFile(wheel := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.so", Path(sys.executable).read_bytes()[:256])
        for name in ("METADATA", "WHEEL", "RECORD"):
            archive.writestr(f"a-1.dist-info/{name}", "Metadata-Version: 2.4\nName: a\n")
    ids = (b"hipv4-amdgcn-amd-amdhsa--gfx942", b"hipv4-amdgcn-amd-amdhsa--gfx90a")
    table = b"".join(bundles.ENTRY.pack(142 + n, 1, len(id)) + id for n, id in enumerate(ids))
    bundle = bundles.HEADER.pack(bundles.PLAIN, 2) + table + b"ab"
    stream = bytes(cramjam.zstd.compress(bundle))
    packed = struct.pack("<4s2H2I8x", b"CCOB", 2, 1, 24 + len(stream), len(bundle)) + stream
    return {
        "fatbin": struct.pack("<4sHHQ", fatbin.MAGIC, 1, 16, 2 * len(entry)) + 2 * entry,
        "bundles": bundle + packed,
        "stripping": small_library(),
        "bazelrc": RC.encode(),
        "capabilities": b"sm_80,9.0a+PTX;100f-real compute_120 ptx_90",
        "sizes": b"1.5 MiB",
        "config": (EXAMPLE / "wheelkiln.yaml").read_bytes(),
        "zenodo": (EXAMPLE / ".zenodo.json").read_bytes(),
        "wheel": wheel.getvalue(),
    }


def main(name: str, *options: str) -> None:
    def one_input(data: bytes) -> None:
        with TemporaryDirectory() as directory, suppress(WheelkilnError):
            globals()[f"fuzz_{name}"](data, Path(directory))

    with TemporaryDirectory() as corpus:
        Path(corpus, "seed").write_bytes(seeds()[name])
        atheris.Setup(
            [sys.argv[0], "-timeout=5", "-rss_limit_mb=1000", *options, corpus], one_input
        )
        atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
