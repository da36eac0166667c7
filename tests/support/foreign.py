"""Small binaries for Windows, which GNU ld links, and for macOS, from macholib's structures."""

import struct
import tempfile
from functools import cache
from pathlib import Path

from macholib import mach_o
from macholib.ptypes import sizeof

from support.commands import run
from support.wheels import patched

ARM64, X86 = 0xAA64, 0x14C
SYSTEM = "/usr/lib/libSystem.B.dylib"
_CPUS = {"arm64": 0x100000C, "x86_64": 0x1000007}
_LITTLE = {"_endian_": "<"}


def dll(imports=None, exports=(), machine=None, is_program=False) -> bytes:
    """`imports` has the symbols by DLL. A number among the symbols is an ordinal."""
    pairs = [(name, symbol) for name, symbols in (imports or {}).items() for symbol in symbols]
    content = _link(tuple(pairs), tuple(exports), is_program)
    if machine:
        (header,) = struct.unpack_from("<I", content, 60)
        content = patched(content, header + 4, struct.pack("<H", machine))
    return content


@cache
def _link(imports, exports, is_program) -> bytes:
    source = ".text\n.globl code\ncode: ret\n.data\n"
    definition = "IMPORTS\n" if imports else ""
    for number, (library, symbol) in enumerate(imports):
        stem, _, suffix = library.rpartition(".")
        spelled = symbol if isinstance(symbol, int) else f'"{symbol}"'
        source += f".quad i{number}\n"
        definition += f'i{number} = "{stem}" . "{suffix}" . {spelled}\n'
    definition += "EXPORTS\n" if exports else ""
    for symbol in exports:
        is_ordinal = isinstance(symbol, int)
        definition += f"n{symbol}=code @{symbol} NONAME\n" if is_ordinal else f'"{symbol}"=code\n'
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        (work / "a.s").write_text(source)
        (work / "a.def").write_text(definition)
        run("as", "a.s", "-o", "a.o", cwd=work)
        run("objcopy", "-O", "pe-x86-64", "a.o", cwd=work)
        kind = [] if is_program else ["--shared"]
        run("ld", "-mi386pep", *kind, "-e", "code", "-s", "a.o", "a.def", "-o", "a.dll", cwd=work)
        return (work / "a.dll").read_bytes()


def dylib(
    imports=None,
    exports=(),
    *,
    name="",
    cpu="arm64",
    macos=(11, 0),
    rpaths=(),
    weak=(),
    reexported=(),
    platform=mach_o.PLATFORM_MACOS,
) -> bytes:
    """`imports` has the symbols by install name, and under "" those that name no library."""
    imports = {SYSTEM: ["malloc"]} | dict.fromkeys(reexported, ()) | (imports or {})
    libraries = [library for library in imports if library]
    version = macos[0] << 16 | macos[1] << 8
    commands = [_command(mach_o.LC_BUILD_VERSION, platform=platform, minos=version)]
    if name:
        commands.append(_command(mach_o.LC_ID_DYLIB, name, name=24))
    for library in libraries:
        kind = mach_o.LC_REEXPORT_DYLIB if library in reexported else mach_o.LC_LOAD_DYLIB
        commands.append(
            _command(mach_o.LC_LOAD_WEAK_DYLIB if library in weak else kind, library, name=24)
        )
    commands += [_command(mach_o.LC_RPATH, rpath, path=12) for rpath in rpaths]

    rows, strings = [], b"\0"
    for library, symbols in imports.items():
        position = libraries.index(library) + 1 if library else 0xFE
        for symbol in symbols:
            flags = position << 8 | (0x40 if library in weak else 0)
            rows.append(struct.pack("<IBBHQ", len(strings), mach_o.N_EXT, 0, flags, 0))
            strings += f"_{symbol}\0".encode()
    table, trie, start = b"".join(rows), _trie(exports), 2048
    after = start + len(table)
    commands += [
        _command(
            mach_o.LC_SYMTAB, symoff=start, nsyms=len(rows), stroff=after, strsize=len(strings)
        ),
        _command(mach_o.LC_DYSYMTAB, nundefsym=len(rows)),
        _command(mach_o.LC_DYLD_EXPORTS_TRIE, dataoff=after + len(strings), datasize=len(trie)),
    ]
    header = mach_o.mach_header_64(
        magic=mach_o.MH_MAGIC_64,
        cputype=_CPUS[cpu],
        filetype=mach_o.MH_DYLIB if name else mach_o.MH_BUNDLE,
        ncmds=len(commands),
        sizeofcmds=sum(map(len, commands)),
        flags=mach_o.MH_TWOLEVEL,
        **_LITTLE,
    )
    return (header.to_str() + b"".join(commands)).ljust(start, b"\0") + table + strings + trie


def universal(*slices: bytes) -> bytes:
    header = mach_o.fat_header(magic=mach_o.FAT_MAGIC, nfat_arch=len(slices)).to_str()
    for number, content in enumerate(slices, 1):
        cpu = int.from_bytes(content[4:8], "little")
        header += mach_o.fat_arch(cputype=cpu, offset=4096 * number, size=len(content)).to_str()
    return b"".join(part.ljust(4096, b"\0") for part in (header, *slices))


def _command(kind, text="", /, **fields) -> bytes:
    body = mach_o.LC_REGISTRY[kind](**fields, **_LITTLE).to_str()
    if text:
        body += text.encode() + b"\0"
        body += bytes(-len(body) % 8)
    size = sizeof(mach_o.load_command) + len(body)
    return mach_o.load_command(cmd=kind, cmdsize=size, **_LITTLE).to_str() + body


def _trie(exports) -> bytes:
    """A root with one leaf for each name. Every offset is spelled in two bytes."""
    edges = [f"_{name}\0".encode() for name in exports]
    first_leaf = 2 + sum(len(edge) + 2 for edge in edges)
    root = bytes([0, len(edges)])
    for number, edge in enumerate(edges):
        offset = first_leaf + 4 * number
        root += edge + bytes([offset & 0x7F | 0x80, offset >> 7])
    return root + b"\2\0\0\0" * len(edges)
