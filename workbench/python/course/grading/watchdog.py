"""Kill a kernel that uses too much. It is watched from outside, so its code cannot decline."""

import time
from contextlib import suppress
from dataclasses import dataclass
from threading import Event, Thread
from typing import Self

import psutil

_SECONDS_BETWEEN_LOOKS = 0.2


@dataclass(frozen=True)
class Limits:
    cpu_seconds: float  # the kernel's own, since a check limits its children itself
    seconds: float  # on the clock, for code that waits and uses no processor
    memory_mib: int  # resident, for each process


class Watchdog:
    """Each `with` block is held to the limits afresh. `cause` says which one was exceeded."""

    def __init__(self, kernel_pid: int, limits: Limits) -> None:
        self.cause = ""
        self._limits = limits
        self._kernel = psutil.Process(kernel_pid)
        self._children: set[psutil.Process] = set()
        self._done = Event()

    def __enter__(self) -> Self:
        self._done.clear()
        self._thread = Thread(target=self._watch, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._done.set()
        self._thread.join()

    def kill(self) -> None:
        """End the kernel and whatever it started, even if the kernel itself is already gone."""
        with suppress(psutil.Error):
            self._children.update(self._kernel.children(recursive=True))
        for process in (self._kernel, *self._children):
            with suppress(psutil.Error):
                process.kill()

    def _watch(self) -> None:
        with suppress(psutil.Error):  # The kernel has died, which its client will notice.
            start, cpu_start = time.monotonic(), self._cpu_seconds()
            while not self._done.wait(_SECONDS_BETWEEN_LOOKS):
                self._limit_children()
                self.cause = self._excess(time.monotonic() - start, self._cpu_seconds() - cpu_start)
                if self.cause:
                    self.kill()
                    return

    def _excess(self, seconds: float, cpu_seconds: float) -> str:
        if self._is_too_large(self._kernel):
            return f"used more than {self._limits.memory_mib:,} MiB of memory"
        if cpu_seconds > self._limits.cpu_seconds:
            return f"used more than {self._limits.cpu_seconds:g} s of processor time"
        if seconds > self._limits.seconds:
            return f"took longer than {self._limits.seconds:g} s"
        return ""

    def _limit_children(self) -> None:
        """A child dies alone, so that a check loses only the case that it was running."""
        for child in self._kernel.children(recursive=True):
            self._children.add(child)
            with suppress(psutil.Error):
                if self._is_too_large(child):
                    child.kill()

    def _is_too_large(self, process: psutil.Process) -> bool:
        return bool(process.memory_info().rss > self._limits.memory_mib * 2**20)

    def _cpu_seconds(self) -> float:
        times = self._kernel.cpu_times()
        return float(times.user + times.system)
