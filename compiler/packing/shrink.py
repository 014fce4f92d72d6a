"""Make one pool small, by asking the skyline search for lower and lower capacities."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from itertools import count, pairwise
from random import Random
from time import monotonic

from tensorglass.compiler.packing.pressure import align, peak_load
from tensorglass.compiler.packing.problem import Buffer
from tensorglass.compiler.packing.search import Search
from tensorglass.compiler.packing.skyline import Block

FIRST_EFFORT = 8
MISSES_PER_ROUND = 4


def shrink(
    buffers: Sequence[Buffer],
    offsets: Sequence[int],
    alignment: int,
    enough: int,
    random: Random,
    deadline: float,
) -> list[int]:
    """Improve valid `offsets` until the pool's size is at most `enough`, or is the least possible.

    Each round aims at the goal. If it misses, it bisects between the goal and the size in hand,
    so that there is something to show when time runs out. Then the effort doubles.
    """
    pool = _Pool(buffers, offsets, alignment, random, deadline)
    bound = peak_load(((b.lower, b.upper, b.size) for b in buffers), alignment)
    # A canonical plan's size is a sum of sizes and paddings, so a multiple of this.
    unit = math.gcd(*(size for b in buffers for size in (b.size, align(b.size, alignment)))) or 1
    for round_number in count():
        effort = FIRST_EFFORT * 2**round_number
        goal = max(bound, enough // unit * unit)
        missed, misses = goal - unit, 0
        while misses <= MISSES_PER_ROUND and missed + unit < pool.size():
            if pool.size() <= max(bound, enough) or monotonic() > deadline:
                return pool.offsets
            capacity = (missed + pool.size()) // (2 * unit) * unit if misses else goal
            if not pool.fit(capacity, effort // MISSES_PER_ROUND if misses else effort):
                missed, misses = capacity, misses + 1
                if pool.proved_too_small(capacity):
                    bound = capacity + unit
                    if capacity >= enough // unit * unit > 0:
                        return pool.offsets  # what was asked for cannot be had
        if not misses:
            break
    return pool.offsets


class _Pool:
    def __init__(
        self,
        buffers: Sequence[Buffer],
        offsets: Sequence[int],
        alignment: int,
        random: Random,
        deadline: float,
    ) -> None:
        self.offsets = list(offsets)
        self.alignment = alignment
        self.random = random
        self.deadline = deadline
        self.parts = independent_parts(buffers, alignment)
        self.searches: dict[int, Search] = {}  # by capacity: the one that is stuck there

    def size(self) -> int:
        return max(map(self._height, self.parts), default=0)

    def fit(self, capacity: int, effort: int) -> bool:
        """Search the parts that are too tall. Those that come to fit keep their new offsets."""
        for part in self.parts:
            if self._height(part) <= capacity:
                continue
            if capacity not in self.searches or self.searches[capacity].blocks is not part:
                self.searches[capacity] = Search(part, capacity, self.alignment, self.random)
            offsets = self.searches[capacity].resume(effort, self.deadline)
            if offsets is None:
                return False
            for number, offset in offsets.items():
                self.offsets[number] = offset
        return True

    def proved_too_small(self, capacity: int) -> bool:
        return self.searches[capacity].impossible

    def _height(self, part: list[Block]) -> int:
        return max(self.offsets[block.number] + block.size - block.padding for block in part)


def independent_parts(buffers: Sequence[Buffer], alignment: int) -> list[list[Block]]:
    """Cut time wherever no buffer is live across the cut."""
    parts: list[dict[int, Buffer]] = []
    latest = -math.inf
    for number, buffer in sorted(enumerate(buffers), key=lambda item: item[1].lower):
        if buffer.size:
            if buffer.lower >= latest:
                parts.append({})
            parts[-1][number] = buffer
            latest = max(latest, buffer.upper)
    return [_as_blocks(part, alignment) for part in parts]


def _as_blocks(buffers: dict[int, Buffer], alignment: int) -> list[Block]:
    # A section is a moment when a start is followed by an end. At any other moment, the live
    # buffers are only some of those of a section.
    starts = {(buffer.lower, True) for buffer in buffers.values()}
    ends = {(buffer.upper, False) for buffer in buffers.values()}
    moments = [
        time
        for (time, is_start), (_, next_is_start) in pairwise(sorted(starts | ends))
        if is_start and not next_is_start
    ]
    blocks = []
    for number, buffer in buffers.items():
        start, stop = bisect_left(moments, buffer.lower), bisect_left(moments, buffer.upper)
        size = align(buffer.size, alignment)
        blocks.append(Block(start, stop, size, size - buffer.size, number))
    return blocks
