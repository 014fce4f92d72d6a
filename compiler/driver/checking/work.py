"""Long work is written as a generator that says, now and then, what it is doing.

Whoever drives it can show that, and can pause or stop between any two words. A view uses this to
keep its Stop button alive without a thread.
"""

from collections.abc import Generator
from typing import TypeVar

from tensorglass.compiler.diagnostics.progress import report_progress, showing_progress

T = TypeVar("T")
Work = Generator[str, None, T]


def finish(work: Work[T]) -> T:
    """Do all of it now, with a line of progress."""
    with showing_progress("Checking"):
        while True:
            try:
                report_progress(next(work))
            except StopIteration as end:
                result: T = end.value
                return result
