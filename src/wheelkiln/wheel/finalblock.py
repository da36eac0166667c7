"""Proposes where the last block of a deflate stream (RFC 1951) starts.

libdeflate always marks its last block as final, and does not say where that block starts. Data
can look like a block's header, so nothing here is certain: `wheel.deflate` proves a proposal
before it relies on it. A wrong or missing one costs time, and never a wrong byte.

A block need not start at a whole byte, so places in a stream are counted in bits here, from the
lowest bit of each byte. The first bit of a block says whether it is the final one.
"""

from collections.abc import Iterator

from zlib_ng import zlib_ng

RAW_DEFLATE = -15  # zlib's `wbits` for a stream without a header

WINDOW_BYTES = 1 << 15  # A block may repeat bytes from this far back.
_BLANK_WINDOW = bytes(WINDOW_BYTES)  # for inflating where what came before is not known

_SHORTEST_STORED_BLOCK = 32  # that is searched for
_LONGEST_STORED_BLOCK = 0xFFFF

_LONGEST_SEARCH = 1 << 19
_SEARCH_STEP = 1 << 13

# A final block with dynamic codes starts with the bits 1, 0, 1 and ten bits of counts. Then come
# four bits that give a count less 4, and that many code lengths of three bits each.
_FINAL_AND_DYNAMIC = 0b101
_COUNT_AT_BIT = 13
_LENGTHS_AT_BIT = 17
_FEWEST_LENGTHS = 4
_MOST_LENGTHS = 19
_BYTES_UP_TO_LAST_LENGTH = 10
_WHOLE_HEADER_BYTES = 320  # enough for the tables of codes that follow


def possible_stored_blocks(stream: bytearray, plain: bytes) -> Iterator[int]:
    """Yield the bits at which a final, uncompressed block may start in the deflated `plain`.

    Such a block is its final bit, zeros, its length and the complement, and then the data.
    """
    if stream[-_SHORTEST_STORED_BLOCK:] != plain[-_SHORTEST_STORED_BLOCK:]:
        return
    longest = min(_LONGEST_STORED_BLOCK, len(stream) - 5)
    for size in range(_SHORTEST_STORED_BLOCK, longest + 1):
        offset = len(stream) - size - 4
        if stream[offset] != size & 0xFF or stream[offset + 1] != size >> 8:
            continue
        complement = size ^ 0xFFFF
        if stream[offset + 2 : offset + 4] == complement.to_bytes(2, "little"):
            # The final bit is the last one that is set, in one of the two bytes before the length.
            offset -= 1 if stream[offset - 1] else 2
            yield 8 * offset + stream[offset].bit_length() - 1


def possible_dynamic_blocks(stream: bytearray) -> Iterator[int]:
    """Yield the bits at which a final block with dynamic codes may start, the last one first."""
    earliest = max(len(stream) - _LONGEST_SEARCH, 0)
    for end in range(len(stream), earliest, -_SEARCH_STEP):
        start = max(end - _SEARCH_STEP, 0)
        bits = int.from_bytes(stream[start : end + _BYTES_UP_TO_LAST_LENGTH], "little")
        candidates = _find_plausible_headers(bits, position_count=8 * (end - start))
        while candidates:
            position = candidates.bit_length() - 1
            if _has_valid_tables(stream, 8 * start + position):
                yield 8 * start + position
            candidates ^= 1 << position


def _find_plausible_headers(bits: int, position_count: int) -> int:
    """Return a mask of the positions in `bits` at which a final dynamic block's header may start.

    A header is plausible if its code lengths make a complete code: 2 ** -length sums to 1.

    A loop over the positions would be far too slow, so all of them are tested at once. Each
    integer here is a mask, whose bit N says something about a header at bit N.
    """
    everywhere = (1 << (bits.bit_length() + 128)) - 1
    inverted = bits ^ everywhere

    def positions_of(value: int, width: int) -> int:
        """Return the mask of the positions at which the next `width` bits spell `value`."""
        mask = everywhere
        for place in range(width):
            wanted = bits if (value >> place) & 1 else inverted
            mask &= wanted >> place
        return mask

    is_final_and_dynamic = positions_of(_FINAL_AND_DYNAMIC, 3) & ((1 << position_count) - 1)
    has_count = [positions_of(count, 4) >> _COUNT_AT_BIT for count in range(16)]
    # The sum is a binary number with one mask for each digit, from 1/128 up to 1. A length of 7
    # adds to the first digit, a length of 1 to the last but one, and no length to the last.
    total = [0] * 8
    adds_to_digit = [positions_of(length, 3) for length in range(7, 0, -1)]
    adds_to_digit.append(0)

    overflows = 0
    has_more_lengths = is_final_and_dynamic
    for index in range(_MOST_LENGTHS):
        length_at_bit = _LENGTHS_AT_BIT + 3 * index
        carry = 0
        for digit, adds in enumerate(adds_to_digit):
            # A length adds to one digit only, so it never meets a carry.
            added = ((adds >> length_at_bit) & has_more_lengths) | carry
            carry = total[digit] & added
            total[digit] ^= added
        overflows |= carry
        stated_count = index + 1 - _FEWEST_LENGTHS
        if stated_count >= 0:  # The headers that state this count have had their last length.
            has_more_lengths ^= has_more_lengths & has_count[stated_count]

    *fractions, has_one = total
    is_not_one = overflows
    for fraction in fractions:
        is_not_one |= fraction
    return is_final_and_dynamic & has_one & (is_not_one ^ everywhere)


def _has_valid_tables(stream: bytearray, start: int) -> bool:
    """Return whether an inflater accepts the header of a dynamic block at bit `start`."""
    piece = stream[start // 8 : start // 8 + _WHOLE_HEADER_BYTES]
    shifted = int.from_bytes(piece, "little") >> (start % 8)
    header = shifted.to_bytes(len(piece), "little")
    try:
        zlib_ng.decompressobj(RAW_DEFLATE, zdict=_BLANK_WINDOW).decompress(header, 1)
    except zlib_ng.error:  # type: ignore[misc]
        return False
    return True
