"""What cluster.py runs on a Dask worker.

Candidates run in a process under the worker, which they can therefore not take down.
"""

import multiprocessing
import threading
from dataclasses import dataclass
from functools import cache
from multiprocessing.util import Finalize

from tensorglass.compiler.driver.processes import Process
from tensorglass.compiler.records.record import Result
from tensorglass.compiler.tuning.measuring import Job, measure_in
from tensorglass.runtime.core.processor import Processor, host_processor
from tensorglass.runtime.cpu.thread_pool import default_thread_count

_IDLE_SECONDS = 20  # after which a device ends its measuring process

_process, _using = Process(), threading.Lock()
_idle_timers: list[threading.Timer] = []


@dataclass(frozen=True)
class Machine:
    processor: Processor
    threads: int


def describe_machine() -> Machine:
    return Machine(host_processor(), default_thread_count())


def measure_here(job: Job) -> list[Result]:
    _allow_a_child()
    with _using:
        while _idle_timers:
            _idle_timers.pop().cancel()
        try:
            return measure_in(_process, job)
        finally:
            _idle_timers.append(timer := threading.Timer(_IDLE_SECONDS, _rest))
            timer.daemon = True
            timer.start()


@cache
def _allow_a_child() -> None:
    """Dask's workers are daemons, which Python allows no children lest those be left behind.

    Ours ends with its parent. On leaving, Python waits for children, so we end it before that.
    """
    multiprocessing.current_process().daemon = False
    Finalize(None, _process.stop, exitpriority=100)


def _rest() -> None:
    with _using:
        _process.stop()
