"""HIP's offload bundles, and libraries that hold them, without a compiler."""

import random
import struct
import zlib

import cramjam

HOST, DEVICE = "host-x86_64-unknown-linux-gnu-", "hipv4-amdgcn-amd-amdhsa--"


def plain(*targets, size=3000):
    """Each image is 100 bytes larger than the one before, and does not deflate."""
    table, body = [(4096, 0, HOST)], b""
    for number, target in enumerate(targets):
        table.append((4096 + len(body), size + 100 * number, DEVICE + target))
        body = padded(body + random.Random(target).randbytes(table[-1][1]))
    rows = b"".join(struct.pack("<3Q", *row[:2], len(row[2])) + row[2].encode() for row in table)
    return padded(b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(table)) + rows) + body


def compressed(bundle, version=2, method=1):
    stream = bytes(cramjam.zstd.compress(bundle)) if method else zlib.compress(bundle)
    layout = {1: "<4s2HI8x", 2: "<4s2H2I8x", 3: "<4s2H2Q8x"}[version]
    total = [struct.calcsize(layout) + len(stream)] * (version > 1)
    return struct.pack(layout, b"CCOB", version, method, *total, len(bundle)) + stream


def padded(content):
    return content + bytes(-len(content) % 4096)


def elf_with(is_linked=False, **sections):
    """An object file or a static program, whose sections are the keywords after a dot."""
    names, body, rows = b"\0.shstrtab\0", b"", []
    for name, content in sections.items():
        rows.append((len(names), 1, 4096 + len(body), len(content)))
        names, body = names + f".{name}\0".encode(), padded(body + content)
    rows = [(0, 0, 0, 0), (1, 3, 64, len(names)), *rows]
    kind, segments = (2, 1) if is_linked else (1, 0)  # Its one segment is a row of zeros.
    fields = (kind, 62, 1, 0, 2048, 4096 + len(body), 0, 64, 56, segments, 64, len(rows), 1)
    header = b"\x7fELF\2\1\1".ljust(16, b"\0") + struct.pack("<2HI3QI6H", *fields)
    return padded(header + names) + body + b"".join(struct.pack("<2I16x2Q24x", *r) for r in rows)


def hip_object(*bundles):
    return elf_with(hip_fatbin=b"".join(map(padded, bundles)))
