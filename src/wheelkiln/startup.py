"""Tunes a process that runs one command and ends."""

import atexit
import gc


def spare_collections() -> None:
    """Imports and plans make many objects and little garbage. Looking for it takes a tenth."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
