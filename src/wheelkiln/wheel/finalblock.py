"""Makes a finished deflate stream (RFC 1951) one that another can follow.

libdeflate always marks its last block as final, and does not say where that block starts.
Inflating everything to find out would cost half as much as deflating did, so the block's header
is searched for from the end, and proved by inflating that block alone.
"""

from collections.abc import Iterator

from zlib_ng import zlib_ng

_WINDOW = 1 << 15
_BLANK = bytes(_WINDOW)  # for inflating where what came before is not known
_LONGEST_STORED, _LONGEST_BLOCK = 0xFFFF, 1 << 19
_SEARCH_STEP, _HEADER_BYTES = 1 << 13, 10
_EMPTY_STORED_BLOCK = b"\0\0\xff\xff"  # after three zero bits, and padding to a whole byte


def reopened(stream: bytearray, plain: bytes) -> bytearray | None:
    """Edits `stream`. None if its last block has fixed codes, whose header cannot be told."""
    if (start := _stored_start(stream, plain)) is not None:
        stream[start // 8] ^= 1 << start % 8
        return stream
    for start in _possible_starts(stream):
        if size := _final_block_size(stream, start, plain):
            # A flip in the last bit of the end code gives another size. One in padding does not.
            block = stream[start // 8 :]
            flipped = (block[:-1] + bytes([block[-1] ^ bit]) for bit in (0x20, 0x40, 0x80))
            has_three_spare_bits = all(_size_from_bit(each, start % 8) == size for each in flipped)
            stream[start // 8] ^= 1 << start % 8
            stream += bytes(not has_three_spare_bits) + _EMPTY_STORED_BLOCK
            return stream
    return None


def _stored_start(stream: bytearray, plain: bytes) -> int | None:
    """A stored block is its final bit, zeros, its length and the complement, and then the data."""
    if stream[-32:] != plain[-32:]:
        return None
    for size in range(32, min(_LONGEST_STORED, len(stream) - 5) + 1):
        at = len(stream) - size - 4
        if stream[at] == size & 0xFF and stream[at + 1] == size >> 8:
            lengths = (size | (size ^ 0xFFFF) << 16).to_bytes(4, "little")
            # The data itself may end with a stored block.
            if stream[at:] == lengths + plain[-size:] and plain[-size - 4 : -size] != lengths:
                at -= 1 if stream[at - 1] else 2
                return 8 * at + stream[at].bit_length() - 1
    return None


def _possible_starts(stream: bytearray) -> Iterator[int]:
    """The bits at which a final block with dynamic codes may start, the last one first."""
    for end in range(len(stream), max(len(stream) - _LONGEST_BLOCK, 0), -_SEARCH_STEP):
        start = max(end - _SEARCH_STEP, 0)
        bits = int.from_bytes(stream[start : end + _HEADER_BYTES], "little")
        found = _plausible_headers(bits, everywhere=(1 << 8 * (end - start)) - 1)
        while found:
            yield 8 * start + (position := found.bit_length() - 1)
            found ^= 1 << position


def _plausible_headers(bits: int, everywhere: int) -> int:
    """Tests all positions at once: bit N of each number here speaks of a header at bit N.

    A header is the bits 1, 0, 1, ten bits of counts, four that give a count less 4, and that many
    code lengths of three bits. The lengths must make a complete code: 2 ** -length sums to 1.
    """
    ones = (1 << bits.bit_length() + 128) - 1

    def holds(value: int, width: int) -> int:
        found = ones
        for place in range(width):
            found &= (bits if value >> place & 1 else bits ^ ones) >> place
        return found

    weights = [holds(length, 3) for length in range(7, 0, -1)]  # 1/128 first, 1/2 last
    counts = [holds(count, 4) >> 13 for count in range(16)]
    total, is_over = [0] * 8, 0
    has_length = is_final_and_dynamic = holds(0b101, 3) & everywhere
    for index in range(19):
        carry = 0
        for place, weight in enumerate((*weights, 0)):
            # A weight has one bit, so it never meets a carry.
            added = weight >> 17 + 3 * index & has_length | carry
            total[place], carry = total[place] ^ added, total[place] & added
        is_over |= carry
        if index >= 3:
            has_length ^= has_length & counts[index - 3]
    for fraction in total[:-1]:
        is_over |= fraction
    return is_final_and_dynamic & total[-1] & (is_over ^ ones)


def _final_block_size(stream: bytearray, start: int, plain: bytes) -> int:
    """0 unless one final block runs from bit `start` to the end, and gives the end of `plain`."""
    # A false header fails within its own bytes, so the whole block is rarely shifted.
    try:
        zlib_ng.decompressobj(-15, zdict=_BLANK).decompress(_from_bit(stream, start, 320), 1)
    except zlib_ng.error:  # type: ignore[misc]
        return 0
    size, block = _size_from_bit(stream, start), _from_bit(stream, start, len(stream))
    return size if _inflated(block, plain[-size - _WINDOW : -size]) == plain[-size:] else 0


def _size_from_bit(stream: bytearray, start: int) -> int:
    return len(_inflated(_from_bit(stream, start, len(stream)), _BLANK))


def _from_bit(stream: bytearray, start: int, most: int) -> bytes:
    piece = stream[start // 8 : start // 8 + most]
    return (int.from_bytes(piece, "little") >> start % 8).to_bytes(len(piece), "little")


def _inflated(block: bytes, window: bytes) -> bytes:
    inflater = zlib_ng.decompressobj(-15, zdict=window)
    try:
        plain = inflater.decompress(block)
    except zlib_ng.error:  # type: ignore[misc]
        return b""
    return plain if inflater.eof and len(inflater.unused_data) <= 1 else b""
