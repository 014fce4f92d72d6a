"""A child process with limits. They guard against mistakes, and are no security sandbox.

Time is processor time, so a busy server fails nobody. An answer that runs out of it gets an
exception. One that swallows that, or is stuck in native code, is killed a little later.
"""

import json
import os
import resource
import signal
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from math import ceil
from pathlib import Path
from typing import Any

_PATIENCE = 10  # an answer that sleeps uses no processor, and gets this many times as long
_GRACE_SECONDS = 0.25  # between the exception and the kill


class OutOfTimeError(BaseException):
    """Not an `Exception`, which an answer might catch."""


def run_in_child(work: Callable[[], Iterator[Any]]) -> tuple[list[Any], str]:
    """The plain data that `work` yields, and why it ended early, if it did."""
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        _be_child(work, writing)
    os.close(writing)
    with open(reading, "rb") as pipe:
        items = []
        for line in pipe:
            if line == b"\n" or not line.endswith(b"\n"):
                break
            items.append(json.loads(line))
        else:
            line = b""
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child, signal.SIGKILL)  # whatever the answer has started
    return items, "" if line == b"\n" else _cause_of(status)


def _be_child(work: Callable[[], Iterator[Any]], writing: int) -> None:
    try:
        os.setpgid(0, 0)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        nowhere = os.open(os.devnull, os.O_RDWR)
        for stream in (0, 1, 2):
            os.dup2(nowhere, stream)
        with open(writing, "w", encoding="utf-8") as pipe:
            try:
                for item in work():
                    print(json.dumps(item), file=pipe, flush=True)
            except BaseException:
                print(json.dumps({"error": traceback.format_exc()}), file=pipe)
            print(file=pipe)  # only this empty line counts as having finished
    finally:
        os._exit(0)


def _cause_of(status: int) -> str:
    if status in (-signal.SIGVTALRM, -signal.SIGXCPU, -signal.SIGALRM):
        return "It ran out of time, and had to be killed."
    if status < 0:
        return f"It crashed its process ({signal.strsignal(-status)})."
    return f"It ended its process, with the exit status {status}."


def limit_memory(megabytes: float) -> None:
    """Allow so much more than is in use now. Only Linux says how much that is."""
    with suppress(FileNotFoundError):
        in_use = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
        _set_limit(resource.RLIMIT_DATA, in_use + int(megabytes * 2**20))


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    def interrupt(number: int, frame: object) -> None:
        raise OutOfTimeError

    signal.signal(signal.SIGPROF, interrupt)
    for fatal in (signal.SIGVTALRM, signal.SIGALRM):
        signal.signal(fatal, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds + _GRACE_SECONDS)
    # That timer leaves out the time in system calls. This limit has it, but only in whole seconds.
    _set_limit(resource.RLIMIT_CPU, ceil(time.process_time() + seconds + 1))
    signal.alarm(ceil(_PATIENCE * max(seconds, 1)))
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        # What follows may still call the answer's objects, so a last limit stays in force.
        _set_limit(resource.RLIMIT_CPU, ceil(time.process_time() + 3 * seconds + 1))


def _set_limit(kind: int, wanted: int) -> None:
    hard = resource.getrlimit(kind)[1]
    resource.setrlimit(
        kind, (wanted if hard == resource.RLIM_INFINITY else min(wanted, hard), hard)
    )
