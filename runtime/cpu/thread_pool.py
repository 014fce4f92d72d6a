"""The thread pool's Python half: it owns the memory and the threads of thread_pool.ll.

A worker is a Python thread that calls the native worker loop through ctypes, which releases the
GIL, and stays there until the pool is dropped.
"""

import ctypes
import math
import os
import threading
import time
import weakref
from contextlib import suppress
from pathlib import Path
from string import Template

from tensorglass.runtime.core.allocators import Block, aligned_empty
from tensorglass.runtime.core.cgroups import processor_quota
from tensorglass.runtime.core.once import once
from tensorglass.runtime.cpu.llvm import compile_object, host_processor
from tensorglass.runtime.cpu.loader import Library

MAX_THREADS = 1024

_UNITS_PER_SHARE = 64
_SPIN_NANOSECONDS = 1_000_000
_SPINS_PER_YIELD = 256
# How each architecture tells its core that this is a spin loop.
_SPIN_HINTS = {"x86_64": "@llvm.x86.sse2.pause()", "aarch64": "@llvm.aarch64.isb(i32 15)"}


def default_thread_count() -> int:
    """Return the number of processors that this process may use."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(count or 1, math.ceil(processor_quota() or MAX_THREADS), MAX_THREADS)


def pool_llvm_text(architecture: str) -> str:
    return Template(Path(__file__).with_suffix(".ll").read_text("utf-8")).substitute(
        units_per_share=_UNITS_PER_SHARE,
        spin_nanoseconds=_SPIN_NANOSECONDS,
        spins_per_yield=_SPINS_PER_YIELD,
        spin_hint=_SPIN_HINTS.get(architecture, "@llvm.donothing()"),
        monotonic_clock=time.CLOCK_MONOTONIC,
    )


class _NativeCode:
    """The functions of thread_pool.ll, compiled for this machine."""

    def __init__(self) -> None:
        host = host_processor()
        text = pool_llvm_text(host.architecture)
        symbols = ("pool_size", "pool_init", "pool_stop", "worker_loop", "parallel_for")
        self._library = Library("the thread pool", compile_object(text, host), symbols)
        address_of = self._library.address_of
        pointer, integer = ctypes.c_void_p, ctypes.c_int64
        self.pool_size = ctypes.CFUNCTYPE(integer, integer)(address_of("pool_size"))
        self.pool_init = ctypes.CFUNCTYPE(None, pointer, integer)(address_of("pool_init"))
        self.pool_stop = ctypes.CFUNCTYPE(None, pointer)(address_of("pool_stop"))
        self.worker_loop = ctypes.CFUNCTYPE(None, pointer, integer)(address_of("worker_loop"))
        self.parallel_for = address_of("parallel_for")


@once
def _native_code() -> _NativeCode:
    return _NativeCode()


class _SharedState:
    """What the threads share. Each worker holds it, so it outlives the last of them."""

    def __init__(self, threads: int) -> None:
        self.code = _native_code()
        self.threads = threads
        self.block = Block(aligned_empty((self.code.pool_size(threads),), "u8"))
        self.reset()

    def reset(self) -> None:
        self.block.memory.fill(0)
        self.code.pool_init(self.block.address, self.threads)
        self.unstarted = list(range(1, self.threads))

    def work(self, thread: int) -> None:
        self.code.worker_loop(self.block.address, thread)

    def stop(self) -> None:
        self.code.pool_stop(self.block.address)


class ThreadPool:
    """`threads - 1` workers, and whichever thread calls a kernel."""

    def __init__(self, threads: int) -> None:
        self._state = _SharedState(threads)
        self.address = self._state.block.address
        self.parallel_for = self._state.code.parallel_for
        _states.add(self._state)
        weakref.finalize(self, self._state.stop)  # This also runs when the interpreter exits.

    def start_workers(self) -> None:
        """Start the workers that this process does not have yet."""
        state = self._state
        while state.unstarted:
            # Another caller may have taken the last number, and the system may refuse a thread.
            # Either is harmless: a share without a worker is stolen.
            with suppress(IndexError, RuntimeError):
                thread = state.unstarted.pop()
                name = f"tensorglass-worker-{thread}"
                threading.Thread(target=state.work, args=(thread,), name=name, daemon=True).start()


_pools: weakref.WeakValueDictionary[int, ThreadPool] = weakref.WeakValueDictionary()
_states: weakref.WeakSet[_SharedState] = weakref.WeakSet()


def shared_pool(threads: int) -> ThreadPool:
    """Return the pool of that size. Virtual machines share it, so as not to fight over cores."""
    pool = _pools.get(threads)
    if pool is None:
        pool = _pools[threads] = ThreadPool(threads)
    return pool


def _reset_after_fork() -> None:
    # The child has none of the workers, but has any lock or job that they held.
    for state in _states:
        state.reset()


os.register_at_fork(after_in_child=_reset_after_fork)
