"""Pausing Python's search for reference cycles."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

_is_paused_by_us = False


@contextmanager
def without_collections() -> Iterator[None]:
    """For work that makes very many small objects, and little cyclic garbage.

    The collector would go over all of them again and again, which can take half of the time.
    """
    global _is_paused_by_us
    if not gc.isenabled():  # Whoever paused it, in this thread or another, will resume it.
        yield
        return
    try:
        _is_paused_by_us = True
        gc.disable()
        yield
    finally:
        gc.enable()
        _is_paused_by_us = False


def _resume_after_fork() -> None:
    # The child may lack the thread that would have done so.
    if _is_paused_by_us:
        gc.enable()


os.register_at_fork(after_in_child=_resume_after_fork)
