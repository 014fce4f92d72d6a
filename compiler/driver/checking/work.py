"""Long work is written as a generator that says, now and then, what it is doing.

Whoever drives it can show that, and can pause or stop at each of those points. A view uses this to
keep its Stop button alive without a thread.
"""

import time
from collections.abc import Generator
from typing import Generic, TypeVar

from tensorglass.compiler.diagnostics.progress import report_progress, showing_progress

T = TypeVar("T")
Work = Generator[str, None, T]


def finish(work: Work[T], title: str = "Checking") -> T:
    """Do all of it now, with a line of progress."""
    with showing_progress(title):
        while True:
            try:
                report_progress(next(work))
            except StopIteration as end:
                result: T = end.value
                return result


class Job(Generic[T]):
    """Work that is done a slice at a time."""

    SLICE_SECONDS = 0.25

    def __init__(self, work: Work[T]) -> None:
        self._work = work
        self.activity = ""
        self.is_over = False
        self.result: T | None = None

    def advance(self) -> None:
        deadline = time.monotonic() + self.SLICE_SECONDS
        self.is_over = True  # and so it stays, if the work raises or is interrupted
        try:
            self.activity = next(self._work)
            while time.monotonic() < deadline:
                self.activity = next(self._work)
        except StopIteration as end:
            self.result = end.value
        else:
            self.is_over = False
