"""The passes, listed under the cell as they finish, until the explorer takes their place."""

from collections.abc import Iterator
from contextlib import contextmanager
from html import escape
from importlib import import_module
from threading import current_thread

from tensorglass.compiler.driver.tracing import Trace, watchers


def is_in_kernel() -> bool:
    """Whether an output can be updated, as in a notebook but not in a terminal."""
    return hasattr(import_module("IPython").get_ipython(), "kernel")


@contextmanager
def showing_passes() -> Iterator[None]:
    if not is_in_kernel():
        yield
        return
    handle = import_module("IPython.display").display({"text/plain": ""}, raw=True, display_id=True)
    thread, started = current_thread(), list[Trace]()

    def show(trace: Trace) -> None:
        if not started and current_thread() is thread:
            started.append(trace)
        if trace in started:
            passes = (f"{step.name:<28}{step.seconds * 1000:>9,.1f} ms" for step in trace.steps)
            text = escape("\n".join(passes))
            handle.update({"text/html": f"<pre>{text}</pre>"}, raw=True)

    watchers.append(show)
    try:
        yield
    finally:
        watchers.remove(show)
        handle.update({"text/plain": ""}, raw=True)
