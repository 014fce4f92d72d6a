"""Study the log of one launch, a few blocks at a time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tensorglass.compiler.arith.buffer import PRIVATE_SCOPES, Buffer
from tensorglass.compiler.driver.gpu_checking import hazards
from tensorglass.compiler.driver.gpu_checking.events import Events
from tensorglass.compiler.driver.gpu_checking.hazards import Hazard
from tensorglass.compiler.driver.gpu_checking.logged_block import MOST_THREADS, Site
from tensorglass.compiler.driver.gpu_checking.report import AccessCounts
from tensorglass.compiler.driver.gpu_checking.traffic import global_cost, shared_cost
from tensorglass.compiler.ir.gpu import SHARED
from tensorglass.runtime.core.dtypes import Array, size_in_bytes

MOST_TOUCHES = 4096  # that are kept for each access


@dataclass(frozen=True)
class Writable:
    """A tensor in global memory that the kernel may write, under this name or another."""

    address: int
    is_set: Array  # for each element


class LogStudy:
    def __init__(
        self,
        sites: Sequence[Site],
        writable: Mapping[Buffer, Writable],
        counts: Mapping[int, AccessCounts],  # those to add to, by site
    ) -> None:
        self._sites, self._writable, self._counts = sites, writable, counts
        self._buffers = list(dict.fromkeys(site.buffer for site in sites))
        self._buffer_of = np.array([self._buffers.index(site.buffer) for site in sites])
        self._is_barrier = np.array([site.kind == "barrier" for site in sites])
        self._is_write = np.array([bool(s.transfer and s.transfer.is_write) for s in sites])
        self._widths = np.array([site.transfer.width if site.transfer else 1 for site in sites])
        self._is_allocation = np.array([site.kind == "allocation" for site in sites])
        self._phases = 0
        # Any two blocks may race in global memory, so these wait for the end of the launch.
        self._in_global: list[Events] = []

    def read(self, entries: Array, blocks: Array) -> Iterator[Hazard]:
        """Take the entries of some whole blocks, and the number of the block of each."""
        site, thread = np.divmod(entries[:, 0], MOST_THREADS)
        begins_phase = self._is_barrier[site] | (np.diff(blocks, prepend=-1) != 0)
        phase = self._phases + np.cumsum(begins_phase)
        self._phases += int(begins_phase.sum())
        events = Events(site, blocks, thread, entries[:, 1], entries[:, 2], phase)
        self._count(events)
        buffer_of = self._buffer_of[site]
        for number, buffer in enumerate(self._buffers):
            if buffer and (buffer in self._writable or buffer.scope in (SHARED, *PRIVATE_SCOPES)):
                own = events[np.flatnonzero(buffer_of == number)].by_element(self._widths)
                yield from self._in_buffer(buffer, own)

    def _in_buffer(self, buffer: Buffer, events: Events) -> Iterator[Hazard]:
        is_allocation = self._is_allocation[events.site]
        lifetimes = np.cumsum(is_allocation)[~is_allocation]
        events = events[~is_allocation]
        writes = self._is_write[events.site]
        if buffer in self._writable:
            self._in_global.append(events)
        elif buffer.scope == SHARED:
            yield from hazards.in_shared_memory(events, writes)
        else:
            yield from hazards.in_private_memory(events, writes, lifetimes)

    def finish(self) -> Iterator[Hazard]:
        if not self._in_global:
            return
        events = Events.joined(self._in_global)
        writes, buffer_of = self._is_write[events.site], self._buffer_of[events.site]
        addresses, was_set = np.empty(len(events), np.int64), np.empty(len(events), bool)
        for number, buffer in enumerate(self._buffers):
            if buffer and (tensor := self._writable.get(buffer)):
                own = buffer_of == number
                addresses[own] = tensor.address + events.element[own] * size_in_bytes(buffer.dtype)
                was_set[own] = tensor.is_set[events.element[own]]
                tensor.is_set[events.element[own & writes]] = True
        yield from hazards.in_global_memory(events, writes, addresses, was_set)

    def _count(self, events: Events) -> None:
        if not self._counts:
            return
        order = np.argsort(events.site.astype(np.min_scalar_type(len(self._sites))), kind="stable")
        starts = np.searchsorted(events.site[order], np.arange(len(self._sites) + 1))
        for number, counts in self._counts.items():
            own, buffer = (
                events[order[starts[number] : starts[number + 1]]],
                self._sites[number].buffer,
            )
            if not len(own) or buffer is None:
                continue
            cost_of = shared_cost if counts.scope == SHARED else global_cost
            cost = cost_of(own, size_in_bytes(buffer.dtype), counts.width)
            counts.requests += cost.requests
            counts.transactions += cost.transactions
            counts.ideal_transactions += cost.ideal_transactions
            if not counts.touches:
                first = own[np.flatnonzero(own.block == own.block[0])[:MOST_TOUCHES]]
                counts.touches += zip(first.thread.tolist(), first.element.tolist(), strict=True)
