"""One line that says how far long work has come, in a terminal or in a notebook."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tensorglass.runtime.core.hooks import find_hook

_QUIET_SECONDS = 1.0  # work that ends sooner shows nothing

_listener: ContextVar[Callable[[str], None] | None] = ContextVar("progress", default=None)


def report_progress(activity: str) -> None:
    if listener := _listener.get():
        listener(activity)


@contextmanager
def showing_progress(title: str) -> Iterator[None]:
    """Show what the block reports, and remove the line when it ends."""
    started = time.monotonic()
    show: Callable[[str], None] | None = None

    def listen(activity: str) -> None:
        nonlocal show
        elapsed = time.monotonic() - started
        if elapsed >= _QUIET_SECONDS:
            show = show or _open_line()
            show(f"{title}: {activity} ({elapsed:.0f} s)")

    try:
        with listening_to_progress(listen):
            yield
    finally:
        if show:
            show("")


@contextmanager
def listening_to_progress(listener: Callable[[str], None]) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def _open_line() -> Callable[[str], None]:
    if type(sys.stderr).__module__.startswith("ipykernel"):
        show: Callable[[str], None] = find_hook("progress.notebook")()
        return show
    return _show_in_terminal


def _show_in_terminal(text: str) -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)
