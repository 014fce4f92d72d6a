"""The passes, listed under the cell as they finish, until the explorer takes their place."""

from collections.abc import Iterator
from contextlib import contextmanager
from html import escape
from threading import current_thread

from IPython.core.getipython import get_ipython
from IPython.display import display

from tensorglass.compiler.driver.tracing import Trace, watchers


@contextmanager
def showing_passes() -> Iterator[None]:
    if not hasattr(get_ipython(), "kernel"):
        yield
        return
    handle = display({"text/plain": ""}, raw=True, display_id=True)
    thread, started = current_thread(), list[Trace]()

    def show(trace: Trace) -> None:
        if not started and current_thread() is thread:
            started.append(trace)
        if trace in started:
            passes = (f"{step.name:<28}{step.seconds * 1000:>9,.1f} ms" for step in trace.steps)
            text = escape("\n".join(passes))
            handle.update({"text/html": f'<pre class="tg-live-passes">{text}</pre>'}, raw=True)

    watchers.append(show)
    try:
        yield
    finally:
        watchers.remove(show)
        handle.update({"text/plain": ""}, raw=True)
