"""Pausing Python's search for reference cycles."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_collections() -> Iterator[None]:
    """For work that makes very many small objects, and little cyclic garbage.

    The collector would go over all of them again and again, which can take half of the time.
    """
    if not gc.isenabled():  # Whoever paused it, in this thread or another, will resume it.
        yield
        return
    try:
        gc.disable()
        yield
    finally:
        gc.enable()
