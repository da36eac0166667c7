"""Finds the words, such as cuda, with which a wheel's names promise GPU code."""

import re

from wheelkiln.pipeline.cell import Cell

ANY_VENDOR = "gpu"


def find_word_in_names(cell: Cell, pattern: str) -> str | None:
    """Return the words for where the cell's suffix, label or variant has a word, or None."""
    names = {
        "name_suffix": cell.identity.name_suffix,
        "local_version": cell.identity.local_version,
        "variant": cell.selection.variant or "",
    }
    # Digits may touch the word, as in cu130torch2.9. After "no", as in no-cuda, it does not count.
    word = re.compile(rf"(?<![a-z])(?<!no[-_.])({pattern})(?![a-z])", re.IGNORECASE)
    for kind, name in names.items():
        if word.search(name):
            return f"its {kind} is {name}"
    return None
