"""Which line of the student's code is to blame, though the code runs in another process."""

import linecache
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partialmethod
from types import FrameType
from typing import Any
from unittest.mock import patch

from tensorglass.compiler.text.decorators import source_name

Cells = dict[str, tuple[str, list[str]]]  # by file name: what to call it, and its lines

_names: dict[str, str] = {}
_makers: dict[int, tuple[object, str]] = {}  # an object is kept, so that its id stays its own


def notebook_cells() -> Cells:
    """In the kernel: the cells that have run. They are no files, so the child cannot read them."""
    entries = {file: entry for file, entry in list(linecache.cache.items()) if len(entry) == 4}
    return {file: (source_name(file), it[2]) for file, it in entries.items() if it[1] is None}


def learn_cells(cells: Cells) -> None:
    for file, (name, lines) in cells.items():
        _names[file] = name
        linecache.cache[file] = (sum(map(len, lines)), None, lines, file)


def line_that_raised(error: BaseException) -> str:
    return _innermost(reversed(list(traceback.walk_tb(error.__traceback__))))


def line_that_made(thing: object) -> str:
    return _makers.get(id(thing), (None, ""))[1]


@contextmanager
def noting_makers(*classes: type) -> Iterator[None]:
    """Invalid IR is found after the answer has returned, when no traceback leads to it."""

    def note(thing: object, initialise: Any, /, *args: Any, **options: Any) -> None:
        initialise(thing, *args, **options)
        _makers[id(thing)] = thing, _innermost(traceback.walk_stack(sys._getframe()))

    _makers.clear()
    with ExitStack() as stack:
        for each in classes:
            noting = partialmethod(note, vars(each)["__init__"])
            stack.enter_context(patch.object(each, "__init__", noting))
        yield


def _innermost(frames: Iterable[tuple[FrameType, int]]) -> str:
    for frame, number in frames:
        file = frame.f_code.co_filename
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        is_library = package in ("tensorglass", *sys.stdlib_module_names) or "-packages" in file
        if file in _names or not (is_library or file.startswith("<")):
            text = linecache.getline(file, number).strip()
            return f"{_names.get(file, file)}, line {number}" + f": `{text}`" * bool(text)
    return ""
