"""Values that a tool gets as they are typed: flags and commands."""

import re
import shlex
from itertools import pairwise

from wheelkiln.config import yamlnodes
from wheelkiln.config.flags import check_flags
from wheelkiln.config.shapes import ONE_LINE, TEXT_OR_LIST, ListOf, Schema, Shape, located_text
from wheelkiln.config.yamlnodes import Node, Scalar
from wheelkiln.errors import ConfigError, Located, Location

# These hand what follows their comma to the linker, the assembler and the preprocessor.
_FLAGS_THAT_NEED_A_COMMA = ("-Wl", "-Wa", "-Wp")
# It matches single quotes, double quotes, or an escape outside both. Only a backslash before a
# letter or digit is captured.
_QUOTED_OR_ESCAPED = r"""'[^']*'|"(?:\\.|[^"\\])*"|(\\\w)|\\."""


def _split_words(node: Scalar) -> list[Scalar]:
    """Split text into words as a POSIX shell does.

    Raise ConfigError if a quote is left open, or if a backslash before a letter would be dropped.
    It escapes nothing there, so it was meant to stay, as in a path of Windows.
    """
    if any(re.findall(_QUOTED_OR_ESCAPED, node.text)):
        message = f"{node.text} is split as a shell would, which drops a backslash."
        hint = "Write paths with /. To keep a backslash, put its word in single quotes."
        raise ConfigError(message, hint, at=node.location)
    try:
        words = shlex.split(node.text)
    except ValueError as error:
        message = f"cannot be split into words: {str(error).lower()}."
        raise ConfigError(message, at=node.location) from None
    return [Scalar(word, node.location, quoted=True) for word in words]


class Words(Shape[tuple[Located, ...]]):
    """This shape is a list with one argument in each item, or one text to split as a shell does."""

    label = "a list of flags"
    is_collection = True
    _list = ListOf(located_text("a flag on one line", ONE_LINE), label)

    def read(self, node: Node, key: str) -> tuple[Located, ...]:
        """Return the items of a list, or the words of one text as a shell splits them."""
        if isinstance(node, Scalar) and re.search(r"\s", self.text_of(node, key)):
            node = yamlnodes.Sequence(tuple(_split_words(node)), node.location)
        scalars = [item for item in yamlnodes.flatten(node) if isinstance(item, Scalar)]
        _refuse_flag_split_at_commas(scalars)
        return self._list.read(node, key)

    def schema(self) -> Schema:
        return TEXT_OR_LIST


class Flags(Words):
    """This shape is the arguments for a compiler or a linker."""

    def read(self, node: Node, key: str) -> tuple[Located, ...]:
        """Return the flags in a node, or raise ConfigError with each that would be misread."""
        flags = super().read(node, key)
        check_flags(flags, were_split=isinstance(node, Scalar))
        return flags


def read_flags_variable(text: str, location: Location) -> tuple[Located, ...]:
    """Return the flags in a variable such as $CFLAGS. Even one word loses its quotes there."""
    words = _split_words(Scalar(text, location))
    flags = tuple(Located(word.text, location) for word in words)
    check_flags(flags, were_split=True)
    return flags


def _refuse_flag_split_at_commas(flags: list[Scalar]) -> None:
    """Raise ConfigError if YAML has cut one flag into several items, as in `[-Wl,-z,now]`."""
    for index, (flag, following) in enumerate(pairwise(flags)):
        if not _is_one_flag(flag, following):
            continue
        pieces = [flag.text, following.text]
        for later in flags[index + 2 :]:
            if not later.after_bare_comma:
                break
            pieces.append(later.text)
        whole = ",".join(pieces)
        message = f"YAML splits {whole} at its commas, into {len(pieces)} flags."
        raise ConfigError(message, f'Quote it: "{whole}"', at=flag.location)


def _is_one_flag(flag: Scalar, following: Scalar) -> bool:
    """Return whether two neighbouring items of a list were meant as one flag with a comma."""
    if flag.text in _FLAGS_THAT_NEED_A_COMMA:
        return True
    if not following.after_bare_comma:
        return False
    # [-O2,-g] is two flags, but [-Xptxas=-v,-O3] and [-fsanitize=address,undefined] are one each.
    return flag.text.startswith("-X") or not following.text.startswith("-")


class Command(Shape[tuple[str, ...]]):
    """This shape is a program with its arguments, as a list or as one line for a shell."""

    label = "a command"
    is_collection = True

    def read(self, node: Node, key: str) -> tuple[str, ...]:
        """Return the words of a command, or raise ConfigError if it has none."""
        words = Words().read(node, key)
        if not words:
            raise self.mismatch(node, key)
        return tuple(word.text for word in words)

    def schema(self) -> Schema:
        return TEXT_OR_LIST
