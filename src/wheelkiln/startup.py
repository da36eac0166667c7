"""Tunes a process that runs one command and ends."""

import atexit
import gc

_ALLOCATIONS_BETWEEN_COLLECTIONS = 200_000


def spare_collections() -> None:
    """Make the garbage collector run rarely, and skip the objects that are alive at exit.

    Imports and plans make many objects and little garbage, and looking for it takes a tenth of
    the time.
    """
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
