"""Has kernels timed by another process, so that a slow one can be stopped.

Nothing here waits for that process, and nothing is queued. A view says again and again which
jobs it wants, and gets what is known so far.
"""

import json
import os
import select
import signal
import subprocess
import sys
import time
import weakref
from collections.abc import Sequence
from threading import Lock
from typing import Any, NamedTuple

IDLE_SECONDS = 300  # the process ends itself if no job comes for this long, which frees its memory
_PATIENCE = 1.5  # how long a displaced job may go on, since a new process takes about that long
_MOST_RESULTS = 256

Result = dict[str, Any]


class Job(NamedTuple):
    kernel: str  # as text
    reference: str  # the naive kernel, whose results it must match
    sizes: tuple[tuple[str, int], ...]
    target: str
    round: int = 0  # another number asks for a fresh measurement
    seconds: int = 20  # the process ends itself if the job takes longer


class _Running(NamedTuple):
    job: Job
    client: str


class Stopwatch:
    """Times one job at a time, so that they do not disturb each other."""

    def __init__(self) -> None:
        self._results: dict[Job, Result] = {}
        self._process: subprocess.Popen[bytes] | None = None
        self._running: _Running | None = None
        self._since = 0.0  # when the latest job was sent
        self._lock = Lock()  # A kernel may answer several front ends at once.

    def poll(self, wanted: Sequence[Job], client: str) -> list[Result | None]:
        """The results so far. The first job without one runs next, or displaces a slow one."""
        with self._lock:
            self._collect()
            waiting = [job for job in wanted if job not in self._results]
            running = self._running
            # Only whoever asked for a job may abandon it, or two views would thwart each other.
            is_abandoned = running and running.client == client and running.job not in waiting[:1]
            if is_abandoned and time.monotonic() - self._since > _PATIENCE:
                self.stop()
            if waiting and not self._running:
                self._start(_Running(waiting[0], client))
            return [self._results.get(job) for job in wanted]

    def stop(self) -> None:
        if self._process:
            self._end_process()
        self._process = self._running = None

    def _start(self, running: _Running) -> None:
        is_about_to_end = time.monotonic() - self._since > IDLE_SECONDS / 2
        if self._process is None or self._process.poll() is not None or is_about_to_end:
            self.stop()
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.timing"],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, map(str, sys.path)))},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                start_new_session=True,  # interrupting a cell must not reach it
            )
            self._end_process = weakref.finalize(self, _end, self._process)  # also at exit
        assert self._process.stdin
        self._running, self._since = running, time.monotonic()
        self._process.stdin.write(json.dumps(running.job).encode() + b"\n")
        self._process.stdin.flush()

    def _collect(self) -> None:
        if not (self._running and self._process and (output := self._process.stdout)):
            return
        if not select.select([output], [], [], 0)[0]:
            return
        job, self._running = self._running.job, None
        if line := output.readline():
            self._results[job] = json.loads(line)
        else:
            self._results[job] = {"error": _last_words(job, self._process.wait())}
            self.stop()
        if len(self._results) > _MOST_RESULTS:
            del self._results[next(iter(self._results))]


def _last_words(job: Job, status: int) -> str:
    if status == -signal.SIGALRM:
        return f"Stopped after {job.seconds} s. Choose smaller sizes or another schedule."
    return f"The process that measures it ended with status {status}."


def _end(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    process.communicate()
