"""Count what the requests of warps cost, by the rules of NVIDIA's GPUs.

Global memory moves in sectors of 32 bytes, so a request costs as many as its lanes touch.

Shared memory has 32 banks, which take turns word by word. In one pass each bank gives one word, to
any number of lanes. A request for 8 bytes a lane is served half a warp at a time, and one for 16
bytes a quarter at a time.
"""

from typing import NamedTuple

import numpy as np

from tensorglass.compiler.driver.gpu_checking.events import Events, packed
from tensorglass.runtime.core.dtypes import Array
from tensorglass.runtime.executable.gpu import WARP_SIZE

SECTOR_BYTES = 32
BANKS, BANK_BYTES = 32, 4


class Cost(NamedTuple):
    requests: int
    transactions: int
    ideal_transactions: int


def global_cost(events: Events, element_bytes: int, width: int) -> Cost:
    """`events` are those of one site."""
    requests, offsets = _requests(events), events.element * element_bytes
    needed_bytes = np.bincount(requests[_distinct(requests, offsets)]) * element_bytes * width
    sectors = len(_distinct(requests, offsets // SECTOR_BYTES))
    return Cost(len(needed_bytes), sectors, int((-(-needed_bytes // SECTOR_BYTES)).sum()))


def shared_cost(events: Events, element_bytes: int, width: int) -> Cost:
    """An aligned vector takes its banks together, so it counts as a word of fewer, wider banks."""
    word_bytes = max(element_bytes * width, BANK_BYTES)
    banks = max(BANKS * BANK_BYTES // word_bytes, 1)
    requests, words = _requests(events), events.element * element_bytes // word_bytes
    parts = _numbered(requests, events.thread % WARP_SIZE // banks)
    kept = _distinct(parts, words)
    count = int(parts.max()) + 1
    demand = np.bincount(parts[kept] * banks + words[kept] % banks, minlength=count * banks)
    passes = demand.reshape(count, banks).max(axis=1)
    return Cost(int(requests.max()) + 1, int(passes.sum()), count)


def _requests(events: Events) -> Array:
    return _numbered(events.block, events.thread // WARP_SIZE, events.step)


def _numbered(*columns: Array) -> Array:
    """A number for each row, counting the distinct rows from 0."""
    return np.unique(packed(*columns), return_inverse=True)[1]


def _distinct(*columns: Array) -> Array:
    """The place of one row of each kind."""
    return np.unique(packed(*columns), return_index=True)[1]
