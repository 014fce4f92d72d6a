"""Ctrl-C raises between any two bytecodes. These deal with the places where it must not."""

import _thread
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress


def hears_interrupts() -> bool:
    """Python handles signals in the main thread only."""
    return threading.get_ident() == threading.main_thread().ident


@contextmanager
def deferred_interrupt() -> Iterator[Callable[[], bool]]:
    """Yield a function that says whether Ctrl-C was pressed. If so, raise it at the end.

    A second press is raised at once, for work that never ends.
    """
    presses = 0

    def note_press(*_: object) -> None:
        nonlocal presses
        presses += 1
        if presses > 1:
            raise KeyboardInterrupt

    if not hears_interrupts() or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield lambda: False
        return
    signal.signal(signal.SIGINT, note_press)
    try:
        yield lambda: presses > 0
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if presses:
        raise KeyboardInterrupt


def repeat_lost_interrupts() -> None:
    """Python drops what a finaliser raises, so press Ctrl-C again if it lands in one."""
    report = sys.unraisablehook
    if getattr(report, "__module__", None) == __name__:
        return

    def repeat_or_report(lost: "sys.UnraisableHookArgs") -> None:
        if lost.exc_type is KeyboardInterrupt and hears_interrupts():
            # From another thread, so that it arrives once the finaliser is over.
            with suppress(RuntimeError):
                _thread.start_new_thread(signal.pthread_kill, (_thread.get_ident(), signal.SIGINT))
                return
        report(lost)

    sys.unraisablehook = repeat_or_report
