"""The line of progress that a long compilation shows under its cell."""

from collections.abc import Callable
from importlib import import_module


def open_progress_line() -> Callable[[str], None]:
    """Return a function that replaces the line's text. An empty text removes the line."""
    handle = import_module("IPython.display").display({"text/plain": ""}, raw=True, display_id=True)

    def show(text: str) -> None:
        handle.update({"text/plain": text}, raw=True)

    return show
