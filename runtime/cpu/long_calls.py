"""Native calls that Ctrl-C, or a Stop button, can end.

Python answers a signal only between bytecodes of its main thread. So another thread makes the
call, and the caller waits. If the wait is interrupted, the caller sets `failure` in the kernels'
context, which their long loops read, and waits for them to leave before it gives up their memory.
"""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from tensorglass.runtime.core.interrupts import hears_interrupts
from tensorglass.runtime.core.stopping import stop_if_asked, stop_request
from tensorglass.runtime.executable.kernel import ContextField, Words

_STOPPED = -1  # A kernel's own failures count from 1.
_LOOK_SECONDS = 0.05


def call_stoppably(function: Callable[[Words, Words], int], args: Words, context: Words) -> int:
    if not hears_interrupts() and stop_request.get() is None:
        return function(args, context)
    status: list[int] = []
    # Bare locks, since an interrupt could leave anything that is written in Python half done.
    ticket, running = threading.Lock(), threading.Lock()
    running.acquire()

    def call() -> None:
        if ticket.acquire(blocking=False):
            status.append(function(args, context))
            running.release()

    try:
        try:
            threading.Thread(target=call, name="tensorglass-long-call", daemon=True).start()
        except RuntimeError:  # The system refuses another thread.
            return function(args, context)
        while not running.acquire(timeout=_LOOK_SECONDS):
            stop_if_asked()
    except BaseException:
        context[ContextField.FAILURE] = _STOPPED
        has_begun = not ticket.acquire(blocking=False)  # If not, it now never will.
        while has_begun and not status:
            with suppress(BaseException):  # A second Ctrl-C cannot make it any quicker.
                time.sleep(0.001)
        raise
    return status[0]
