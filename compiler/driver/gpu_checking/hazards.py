"""Find the accesses whose outcome a GPU does not promise.

One question finds them all: among the events on the same element, which was the first write? If
that was another thread's, with no barrier between, the two race. If it came later or never, the
event read what nobody had written.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tensorglass.compiler.driver.gpu_checking.events import Events, packed
from tensorglass.compiler.driver.gpu_checking.report import FaultKind
from tensorglass.runtime.core.dtypes import Array


class Hazard(NamedTuple):
    kind: FaultKind
    events: Events
    at: int
    other: int | None  # the write that it clashes with


def in_shared_memory(events: Events, writes: Array) -> Iterator[Hazard]:
    """`events` are those of one buffer, and `writes` tells which of them write."""
    write = _first_write(writes, events.phase, events.element)
    races = (write >= 0) & (events.thread != events.thread[write])
    yield from _first_of_each_site("race", events, races, write)
    too_early = _comes_before(_first_write(writes, events.block, events.element))
    yield from _first_of_each_site("uninitialised", events, too_early & ~races)


def in_private_memory(events: Events, writes: Array, lifetimes: Array) -> Iterator[Hazard]:
    """`lifetimes` tells which allocation of the buffer each event belongs to.

    There can be no race: the compiler refuses a kernel whose threads share local memory.
    """
    write = _first_write(writes, lifetimes, events.element)
    yield from _first_of_each_site("uninitialised", events, _comes_before(write))


def in_global_memory(
    events: Events, writes: Array, addresses: Array, was_set: Array
) -> Iterator[Hazard]:
    """`events` are those of a whole launch. Nothing orders one block after another."""
    write = _first_write(writes, addresses)
    between_blocks = (write >= 0) & (events.block != events.block[write])
    yield from _first_of_each_site("race", events, between_blocks, write)
    near = _first_write(writes, events.phase, addresses)
    in_block = (near >= 0) & (events.thread != events.thread[near])
    yield from _first_of_each_site("race", events, in_block, near)
    too_early = _comes_before(write) & ~(was_set | between_blocks | in_block)
    yield from _first_of_each_site("uninitialised", events, too_early)


def _first_write(writes: Array, *columns: Array) -> Array:
    """For each event, the place of the first write with the same `columns`, or -1."""
    keys, places = packed(*columns), np.flatnonzero(writes)
    if not len(places):
        return np.full(len(keys), -1)
    written, first = np.unique(keys[places], return_index=True)
    nearest = np.searchsorted(written, keys).clip(max=len(written) - 1)
    return np.where(written[nearest] == keys, places[first][nearest], -1)


def _comes_before(write: Array) -> Array:
    is_early: Array = (write < 0) | (np.arange(len(write)) < write)
    return is_early


def _first_of_each_site(
    kind: FaultKind, events: Events, is_bad: Array, others: Array | None = None
) -> Iterator[Hazard]:
    bad = np.flatnonzero(is_bad)
    for at in np.sort(bad[np.unique(events.site[bad], return_index=True)[1]]):
        yield Hazard(kind, events, int(at), None if others is None else int(others[at]))
