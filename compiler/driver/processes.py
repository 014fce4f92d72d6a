"""Worker processes, in which a tuner's candidate or a student's answer can crash or hang.

They are started afresh, never forked from a notebook's kernel. Each has a loky executor to itself,
since a crash breaks a whole executor, and would take the other workers' candidates with it.
"""

import faulthandler
import gc
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from dataclasses import dataclass
from math import inf
from typing import Any

from loky import BrokenProcessPool, ProcessPoolExecutor, process_executor

from tensorglass.runtime.core.errors import Error
from tensorglass.runtime.core.stopping import stop_if_asked

POLL_SECONDS = 0.05  # between looks at the clock and at the Stop button
_START_SECONDS = 120


@dataclass(frozen=True)
class Lost:
    """In place of the answer of a process that died or took too long."""

    message: str
    is_timeout: bool = False


class Process:
    """One worker, which starts when it is first needed, and again after it has been lost."""

    def __init__(self) -> None:
        self._executor: Any = None
        self._started: Future[int]

    def start(self) -> None:
        if self._executor is None:
            # No cache can be written there. It would fill with candidates that are never used.
            environment = {"TENSORGLASS_CACHE": os.devnull}
            self._executor = ProcessPoolExecutor(
                1, initializer=_settle, initargs=(os.getpid(),), env=environment
            )
            self._started = self._executor.submit(_greet)

    def submit(self, function: Callable[..., Any], *args: Any) -> Future[Any]:
        """Wait until the worker is up, so that its start counts against no job's time."""
        for _ in range(2):  # it may have been killed while it was idle
            self.start()
            if not isinstance(self.outcome(self._started, _START_SECONDS), Lost):
                with suppress(BrokenProcessPool):
                    future: Future[Any] = self._executor.submit(function, *args)
                    return future
            self.stop()
        remedy = "Check that `python -c 'import tensorglass'` works, and that memory is not short."
        raise Error("A worker process does not start.", remedy=remedy)

    def outcome(self, future: Future[Any], timeout: float) -> Any:
        deadline = time.monotonic() + timeout
        while not future.done() and time.monotonic() < deadline:
            stop_if_asked()
            wait([future], POLL_SECONDS)
        if not future.done():
            self.stop()
            return Lost("It took too long, and was ended.", is_timeout=True)
        try:
            return future.result()
        except BrokenProcessPool as error:
            self.stop()
            how = str(error).rpartition("exit codes of the workers are")[2].split("\n")[0]
            return Lost(f"The worker process died: {how.strip(' {}')}.")

    def call(self, timeout: float, function: Callable[..., Any], *args: Any) -> Any:
        return self.outcome(self.submit(function, *args), timeout)

    def stop(self) -> None:
        if self._executor is not None:
            executor, self._executor = self._executor, None
            executor.shutdown(wait=True, kill_workers=True)


def share_out(
    processes: Sequence[Process], timeout: float, function: Callable[..., Any], jobs: Sequence[Any]
) -> list[Any]:
    """`function(job)` for each job, in order, or `Lost`."""
    answers: dict[int, Any] = {}
    waiting: Iterator[tuple[int, Any]] = enumerate(jobs)
    running: dict[Process, tuple[int, Future[Any], float]] = {}
    for process in processes[: len(jobs)]:
        process.start()
    try:
        while len(answers) < len(jobs):
            for process in processes:
                if process not in running and (job := next(waiting, None)):
                    future = process.submit(function, job[1])
                    running[process] = job[0], future, time.monotonic() + timeout
            stop_if_asked()
            wait([future for _, future, _ in running.values()], POLL_SECONDS, FIRST_COMPLETED)
            for process, (number, future, deadline) in list(running.items()):
                if future.done() or time.monotonic() > deadline:
                    answers[number] = process.outcome(future, 0)
                    del running[process]
    finally:
        for process in running:
            process.stop()
    return [answers[number] for number in range(len(jobs))]


def _settle(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears it too, and ends us
    # loky would take the arrays that a runner keeps for a leak, and restart it.
    process_executor._MAX_MEMORY_LEAK_SIZE = inf

    def follow_parent() -> None:
        """One that is killed can tell nobody."""
        while os.getppid() == parent:
            time.sleep(0.25)
        os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()


def _greet() -> int:
    faulthandler.disable()  # a crash is reported in its trial, not on the user's screen
    gc.freeze()  # so that collections skip all that the imports have made
    return os.getpid()
