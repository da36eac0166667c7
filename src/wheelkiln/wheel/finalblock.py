"""Makes a finished deflate stream (RFC 1951) one that another can follow.

libdeflate always marks its last block as final, and does not say where that block starts.
Inflating everything to find out would cost half as much as deflating did, so the block's header
is searched for from the end, and proved by inflating that block alone.

A block need not start at a whole byte, so places in a stream are counted in bits here, from the
lowest bit of each byte. The first bit of a block says whether it is the final one.
"""

from collections.abc import Iterator

from zlib_ng import zlib_ng

RAW_DEFLATE = -15  # zlib's `wbits` for a stream without a header

# A block may repeat bytes from this far back.
_WINDOW_BYTES = 1 << 15
_BLANK_WINDOW = bytes(_WINDOW_BYTES)  # for inflating where what came before is not known

_SHORTEST_STORED_BLOCK = 32  # that is searched for
_LONGEST_STORED_BLOCK = 0xFFFF
_EMPTY_STORED_BLOCK = b"\0\0\xff\xff"  # after three zero bits, and padding to a whole byte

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


def make_joinable(stream: bytearray, plain: bytes) -> bytearray | None:
    """Edit `stream`, the deflated form of `plain`, so that another can follow it, and return it.

    Return None if its last block cannot be found, as with fixed codes, whose header cannot be
    told from data.
    """
    start = _find_final_stored_block(stream, plain)
    if start is not None:
        _flip_bit(stream, start)
        return stream
    for start in _possible_dynamic_blocks(stream):
        size = _size_if_final_block(stream, start, plain)
        if not size:
            continue
        # An empty stored block brings the stream to a whole byte. Its header needs three bits.
        has_room_for_header = _ends_with_three_spare_bits(stream, start, size)
        _flip_bit(stream, start)
        if not has_room_for_header:
            stream.append(0)
        stream += _EMPTY_STORED_BLOCK
        return stream
    return None


def _flip_bit(stream: bytearray, position: int) -> None:
    """Invert one bit of the stream."""
    stream[position // 8] ^= 1 << (position % 8)


def _ends_with_three_spare_bits(stream: bytearray, start: int, size: int) -> bool:
    """Return whether the last three bits are padding after the final block.

    That block starts at bit `start` and inflates to `size` bytes. A flip in the last bit of its
    end code gives another size, and a flip in padding does not.
    """
    block = stream[start // 8 :]
    for bit in (0x20, 0x40, 0x80):
        flipped = block.copy()
        flipped[-1] ^= bit
        if _inflated_size(flipped, start % 8) != size:
            return False
    return True


def _find_final_stored_block(stream: bytearray, plain: bytes) -> int | None:
    """Return the bit at which the last block starts if it is an uncompressed one, or else None.

    Such a block is its final bit, zeros, its length and the complement, and then the data.
    """
    if stream[-_SHORTEST_STORED_BLOCK:] != plain[-_SHORTEST_STORED_BLOCK:]:
        return None
    longest = min(_LONGEST_STORED_BLOCK, len(stream) - 5)
    for size in range(_SHORTEST_STORED_BLOCK, longest + 1):
        offset = len(stream) - size - 4
        if stream[offset] != size & 0xFF or stream[offset + 1] != size >> 8:
            continue
        complement = size ^ 0xFFFF
        lengths = size.to_bytes(2, "little") + complement.to_bytes(2, "little")
        if stream[offset:] != lengths + plain[-size:]:
            continue
        if plain[-size - 4 : -size] == lengths:  # The data itself ends with a stored block.
            continue
        # The final bit is the last one that is set, in one of the two bytes before the length.
        offset -= 1 if stream[offset - 1] else 2
        return 8 * offset + stream[offset].bit_length() - 1
    return None


def _possible_dynamic_blocks(stream: bytearray) -> Iterator[int]:
    """Yield the bits at which a final block with dynamic codes may start, the last one first."""
    earliest = max(len(stream) - _LONGEST_SEARCH, 0)
    for end in range(len(stream), earliest, -_SEARCH_STEP):
        start = max(end - _SEARCH_STEP, 0)
        bits = int.from_bytes(stream[start : end + _BYTES_UP_TO_LAST_LENGTH], "little")
        candidates = _find_plausible_headers(bits, position_count=8 * (end - start))
        while candidates:
            position = candidates.bit_length() - 1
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


def _size_if_final_block(stream: bytearray, start: int, plain: bytes) -> int:
    """Return how many bytes the block at bit `start` inflates to, if it truly is the last block.

    Return 0 unless it is final, runs to the end of the stream, and gives the end of `plain`.
    """
    # A false header fails within its own bytes, so the whole block is rarely shifted.
    header = _bytes_from_bit(stream, start, _WHOLE_HEADER_BYTES)
    try:
        zlib_ng.decompressobj(RAW_DEFLATE, zdict=_BLANK_WINDOW).decompress(header, 1)
    except zlib_ng.error:  # type: ignore[misc]
        return 0
    # Only the size tells which part of `plain` came before the block.
    size = _inflated_size(stream, start)
    window = plain[-size - _WINDOW_BYTES : -size]
    block = _bytes_from_bit(stream, start, len(stream))
    if _inflate_to_end(block, window) != plain[-size:]:
        return 0
    return size


def _inflated_size(stream: bytearray, start: int) -> int:
    """Return how many bytes the stream gives from bit `start` on, or 0 if it is invalid there."""
    block = _bytes_from_bit(stream, start, len(stream))
    return len(_inflate_to_end(block, _BLANK_WINDOW))


def _bytes_from_bit(stream: bytearray, start: int, most: int) -> bytes:
    """Return up to `most` bytes of the stream, shifted so that bit `start` is their first."""
    piece = stream[start // 8 : start // 8 + most]
    shifted = int.from_bytes(piece, "little") >> (start % 8)
    return shifted.to_bytes(len(piece), "little")


def _inflate_to_end(block: bytes, window: bytes) -> bytes:
    """Inflate `block` as if `window` came before. Return no bytes unless it ends a stream."""
    inflater = zlib_ng.decompressobj(RAW_DEFLATE, zdict=window)
    try:
        plain = inflater.decompress(block)
    except zlib_ng.error:  # type: ignore[misc]
        return b""
    # Shifting the block can leave one byte over.
    if inflater.eof and len(inflater.unused_data) <= 1:
        return plain
    return b""
