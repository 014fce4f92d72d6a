"""The most that this machine can do: measured, since no data sheet knows about its neighbours."""

import ctypes
import math
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from string import Template

from tensorglass.runtime.core.allocators import aligned_empty
from tensorglass.runtime.core.devices import host_memory_bytes
from tensorglass.runtime.core.errors import BadValueError
from tensorglass.runtime.core.once import once
from tensorglass.runtime.cpu.llvm import compile_object, host_processor
from tensorglass.runtime.cpu.loader import Library
from tensorglass.runtime.cpu.thread_pool import shared_pool
from tensorglass.runtime.vm.options import thread_count

_SECONDS_EACH = 0.15
_MULTIPLY_STEPS = 200_000
_PRIVATE_BYTES = 256 << 10  # of each thread: within any second-level cache
_SHARED_BYTES = 4 << 20  # of each thread: beyond that cache, but within a last-level one
_MEMORY_BYTES = 384 << 20
_LEAST_READ = 16 << 20  # by each thread in one trial, so that starting it counts for little

_ParallelFor = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_void_p] * 4, ctypes.c_int64)


@dataclass(frozen=True)
class Ceilings:
    """What `threads` threads reach together."""

    threads: int
    flops: float  # f32 operations a second
    # Bytes a second when reading so many bytes again and again. The fewest come first.
    bandwidths: tuple[tuple[int, float], ...]

    def __post_init__(self) -> None:
        if not self.bandwidths or min(self.flops, *(rate for _, rate in self.bandwidths)) <= 0:
            raise BadValueError("A profile's ceilings must be above zero.", remedy="Profile again.")

    def bandwidth(self, working_set: int) -> float:
        fitting = (rate for size, rate in self.bandwidths if working_set <= size)
        return next(fitting, self.bandwidths[-1][1])


measured: dict[int, Ceilings] = {}  # by the number of threads


def ceilings(threads: int | None = None, *, again: bool = False) -> Ceilings:
    """This machine's peak rate and bandwidths, measured once unless `again` is set."""
    threads = thread_count(threads)
    if again or threads not in measured:
        measured[threads] = _measure(threads)
    return measured[threads]


def _measure(threads: int) -> Ceilings:
    pool, lanes = shared_pool(threads), math.prod(_registers())
    pool.start_workers()
    largest = min(_MEMORY_BYTES, host_memory_bytes() // 8)
    buffer = aligned_empty((largest // 4,), "f32")
    buffer.fill(0.5)

    def trial(task: str, steps: int, rounds: int = 1) -> Callable[[], object]:
        job = (ctypes.c_int64 * 3)(buffer.ctypes.data, steps, rounds)
        run, address = _ParallelFor(pool.parallel_for), _library().address_of(task)
        return lambda: run(pool.address, address, job, None, threads)

    flops = 2 * lanes * _MULTIPLY_STEPS * threads / _fastest(trial("multiply", _MULTIPLY_STEPS))
    step_bytes, bandwidths = 2 * 4 * lanes, []
    cached = [size for size in (_PRIVATE_BYTES, _SHARED_BYTES) if size * threads < largest]
    for size in (*cached, largest // threads):
        steps, rounds = size // step_bytes, max(_LEAST_READ // size, 1)
        read = steps * step_bytes * rounds * threads
        bandwidths.append((size * threads, read / _fastest(trial("read", steps, rounds))))
    return Ceilings(threads, flops, tuple(bandwidths))


def _fastest(trial: Callable[[], object]) -> float:
    """Noise only ever slows a trial down, so the best one is nearest to the truth."""
    seconds: list[float] = []
    while sum(seconds) < _SECONDS_EACH or len(seconds) < 3:
        start = time.perf_counter()
        trial()
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def _registers() -> tuple[int, int]:
    """How many vector registers to use, which is three in every four, and the lanes of each."""
    host = host_processor()
    if "avx512f" in host.enabled_features:
        return 24, 16
    return 12 if host.architecture == "x86_64" else 24, 8 if "avx" in host.enabled_features else 4


@once
def _library() -> Library:
    registers, lanes = _registers()
    values = {"registers": registers, "lanes": lanes, "vector": f"<{lanes} x float>"}
    values["attributes"] = f'"min-legal-vector-width"="{32 * lanes}"'
    text = "\n".join(
        Template(line).substitute(values, register=register)
        for line in Path(__file__).with_suffix(".ll").read_text("utf-8").splitlines()
        for register in range(registers if re.search(r"\$register\b", line) else 1)
    )
    return Library("the ceilings", compile_object(text, host_processor()), ["multiply", "read"])
