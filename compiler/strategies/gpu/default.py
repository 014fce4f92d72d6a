"""Choosing a kernel's default schedule for a GPU."""

from contextlib import suppress

from tensorglass.compiler.ir.loops import Kernel
from tensorglass.compiler.schedule.lookup import ScheduleError
from tensorglass.compiler.schedule.schedule import Schedule
from tensorglass.compiler.strategies.default import keep_sums_local
from tensorglass.compiler.target import Gpu

THREADS = 128


def gpu_schedule(kernel: Kernel, gpu: Gpu) -> tuple[str, Schedule]:
    """Return the name of the strategy that suits a kernel with no bound loops, and its schedule."""
    if kernel.auto_schedule:
        with suppress(ScheduleError):
            return "a thread for each result", keep_sums_local(Schedule(kernel))[0].spread(THREADS)
    return "a thread for each independent iteration", Schedule(kernel).spread(THREADS)
