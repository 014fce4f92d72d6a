"""Allocators hand out blocks of a device's memory, and count them.

A block goes back to its allocator when the last reference to its `Storage` is dropped, so a
result that the user keeps stays valid for as long as it is kept. Code that knows exactly when it
is done with a block can save the cost of a `Storage`, by pairing `lend` with `take_back`.
"""

import math
import threading
import weakref
from collections import OrderedDict, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorglass.runtime.core.devices import GLOBAL, Device, Location, host_memory_bytes
from tensorglass.runtime.core.dtypes import Array, size_in_bytes, to_numpy
from tensorglass.runtime.core.errors import BadValueError, OutOfMemoryError
from tensorglass.runtime.core.forking import hold_during_forks
from tensorglass.runtime.core.interrupts import repeat_lost_interrupts

ALIGNMENT = 64  # A cache line, and the widest vector.
PAGE_BYTES = 4096

# Reentrant, because the garbage collector may release a block at any moment.
_lock = threading.RLock()
hold_during_forks(_lock)


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def aligned_empty(shape: Sequence[int], dtype: str) -> Array:
    """Like `np.empty`, but starting on a cache line, so that no vector load straddles two."""
    size = math.prod(shape) * size_in_bytes(dtype)
    padded = np.empty(size + ALIGNMENT, np.uint8)
    skip = -padded.ctypes.data % ALIGNMENT
    return np.ndarray(tuple(shape), to_numpy(dtype), buffer=padded, offset=skip)


class Block:
    """A piece of memory."""

    gpu: Any = None  # the `cuda.gpu.Gpu` that it is on, if the host cannot read it

    def __init__(self, memory: Array) -> None:
        self.size = memory.nbytes
        self.memory = memory
        self.address: int = memory.ctypes.data


class Storage:
    """The right to use a block."""

    __slots__ = ("__weakref__", "address", "allocator", "block")

    def __init__(self, block: Block, allocator: "Allocator") -> None:
        self.block = block
        self.address = block.address
        # Weak, or a small result would keep all the idle blocks of a dropped machine.
        self.allocator = allocator.weak_self

    def __del__(self) -> None:
        try:
            if (allocator := self.allocator()) is not None:
                allocator.take_back(self.block)
        except AttributeError:
            pass  # An interrupt left the object half built.


class BorrowedStorage(Storage):
    """Memory that the application owns. The allocator only says which device it is on."""

    __slots__ = ()

    def __del__(self) -> None:
        pass


@dataclass
class Counters:
    live_bytes: int = 0
    cached_bytes: int = 0
    peak_bytes: int = 0  # The most that was ever live at once.
    hits: int = 0  # Requests served by an idle block.
    misses: int = 0  # Requests that took new memory from the device.


class Allocator:
    """The naive allocator: exactly the bytes asked for, freed as soon as they are released."""

    kind = "naive"
    gpu: Any = None  # that of its blocks

    def __init__(self, device: Device, *, limit: int | None = None) -> None:
        self.device = device
        self.scope = GLOBAL  # the machine sets it, for another of the device's memories
        # The system would promise more than it has, and kill the process when it is touched.
        self.limit = host_memory_bytes() if limit is None else limit
        self.counters = Counters()
        self.weak_self = weakref.ref(self)
        repeat_lost_interrupts()  # A loop of short calls spends much of its time freeing blocks.

    @property
    def location(self) -> Location:
        return Location(self.device, self.scope)

    def new_memory(self, size: int) -> Array:
        """Take bytes from the device, or raise MemoryError. Override it for a device of yours."""
        return aligned_empty((size,), "u8")

    def allocate(self, size: int) -> Storage:
        if size < 0:
            raise BadValueError(f"Cannot allocate {size} bytes.")
        return Storage(self.lend(size), self)

    def lend(self, size: int) -> Block:
        with _lock:
            block = self._obtain(size)
            counters = self.counters
            counters.live_bytes += size
            counters.peak_bytes = max(counters.peak_bytes, counters.live_bytes)
            return block

    def take_back(self, block: Block) -> None:
        """Deal with a released block. Forgetting it frees it."""
        with _lock:
            self.counters.live_bytes -= block.size

    def clear(self) -> None:
        """Free every idle block. The naive allocator keeps none."""

    def _obtain(self, size: int) -> Block:
        block = self._request(size)
        if block is None:
            self.clear()
            block = self._request(size)
        if block is None:
            raise OutOfMemoryError(
                f"{self.location} cannot allocate {size:,} bytes: "
                f"{self.counters.live_bytes:,} of its {self.limit:,} bytes are in use.",
                remedy="Use smaller inputs, or drop results that are no longer needed.",
            )
        self.counters.misses += 1
        return block

    def _request(self, size: int) -> Block | None:
        """Ask the device for new memory. None means that it is full."""
        if self.counters.live_bytes + self.counters.cached_bytes + size > self.limit:
            return None
        try:
            return self._new_block(size)
        except MemoryError:
            return None

    def _new_block(self, size: int) -> Block:
        memory: object = self.new_memory(size)
        # Kernels will write to it, and trust its size.
        if not (isinstance(memory, np.ndarray) and memory.nbytes == size and memory.flags.carray):
            raise BadValueError(
                f"new_memory of {self.location} must return a writable array of {size} bytes.",
                remedy="Start from super().new_memory(size).",
            )
        return Block(memory)


class Growth:
    """Notices requests that creep upwards, as those of a key-value cache do with every token.

    No size of theirs comes twice, so each would get new memory and leave it idle for ever. Each
    doubling of size is cut into four bands. Once a band has missed at several sizes, or follows one
    that has, its requests all get blocks of its largest size, and can share them.
    """

    _SEVERAL = 4

    def __init__(self) -> None:
        self._missed: defaultdict[int, set[int]] = defaultdict(set)  # by the top of the band
        self._crowded: set[int] = set()

    def room_for(self, size: int) -> int:
        width = max(1 << ((size - 1).bit_length() - 3), PAGE_BYTES)
        top = round_up(size, width)
        if top not in self._crowded:
            self._missed[top].add(size)
            if len(self._missed[top]) < self._SEVERAL and top - width not in self._crowded:
                return size
            self._crowded.add(top)
        return top


class PooledAllocator(Allocator):
    """Rounds requests up to whole pages, and keeps released blocks for requests of equal size."""

    kind = "pooled"

    def __init__(
        self, device: Device, *, limit: int | None = None, max_cached_bytes: int | None = None
    ) -> None:
        super().__init__(device, limit=limit)
        default_cap = host_memory_bytes() // 4
        self.max_cached_bytes = default_cap if max_cached_bytes is None else max_cached_bytes
        # The idle blocks, twice, the longest idle first: by size for reuse, together for eviction.
        self._idle_by_size: defaultdict[int, list[Block]] = defaultdict(list)
        self._idle: OrderedDict[Block, None] = OrderedDict()
        self._growth = Growth()

    def clear(self) -> None:
        with _lock:
            self._evict_down_to(0)

    # These two are half of the cost of calling a small model, so they call no helpers.

    def lend(self, size: int) -> Block:
        size = (size + -size % PAGE_BYTES) or PAGE_BYTES  # Whole pages, and at least one.
        with _lock:
            idle = self._idle_by_size[size]
            if not idle:
                roomy = self._growth.room_for(size)
                idle = self._idle_by_size[roomy]
                if not idle:
                    fits = self.counters.live_bytes + roomy <= self.limit
                    return super().lend(roomy if fits else size)
                size = roomy
            # The block released last is the likeliest to be in the processor's cache still.
            block = idle.pop()
            del self._idle[block]
            counters = self.counters
            counters.hits += 1
            counters.cached_bytes -= size
            counters.live_bytes += size
            if counters.live_bytes > counters.peak_bytes:
                counters.peak_bytes = counters.live_bytes
            return block

    def take_back(self, block: Block) -> None:
        size, counters = block.size, self.counters
        with _lock:
            counters.live_bytes -= size
            if size > self.max_cached_bytes:
                return
            counters.cached_bytes += size
            self._idle[block] = None
            self._idle_by_size[size].append(block)
            if counters.cached_bytes > self.max_cached_bytes:
                self._evict_down_to(self.max_cached_bytes)

    def _evict_down_to(self, cap: int) -> None:
        while self._idle and self.counters.cached_bytes > cap:
            block = next(iter(self._idle))
            with suppress(ValueError):  # An interrupt came between the updates of the two tables.
                self._idle_by_size[block.size].remove(block)
            del self._idle[block]
            self.counters.cached_bytes -= block.size


ALLOCATOR_KINDS: dict[str, type[Allocator]] = {"naive": Allocator, "pooled": PooledAllocator}
