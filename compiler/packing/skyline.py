"""A pool that is filled from the bottom up, and the moves that can fill it further.

Time is cut into sections, and each section is decided up to some level. A valley is a run of
sections at one level, with higher ones on both sides:

    ####            ###
    ####   valley   ###
    ###################

Any plan can be shaken down until each buffer rests on another or on the ground, so only such
canonical plans are built. In those, a section of a valley either holds a buffer that lies within
the valley, right on its floor, or holds nothing there. In that case the section is *closed*. Once
a whole valley is closed, it is wasted up to its lower wall.

A level is twice the height, plus one if closed. So a closed section is a wall to an open one.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from tensorglass.compiler.packing.pressure import align

NO_WALL = 2**65  # above every level


class Block(NamedTuple):
    """A buffer that is live in the sections from `start` until just before `stop`."""

    start: int
    stop: int
    size: int  # with the padding that keeps the next block aligned
    padding: int  # may stick out above the capacity
    number: int  # the buffer's position in the problem


class Valley(NamedTuple):
    start: int
    stop: int
    level: int
    left_wall: int
    right_wall: int


class Move(NamedTuple):
    """New levels for some sections of a valley, and the block that is placed there, if any."""

    start: int
    levels: list[int]
    block: Block | None = None


class Skyline:
    def __init__(self, blocks: Sequence[Block], capacity: int, alignment: int) -> None:
        self.capacity = capacity
        self.section_count = max(block.stop for block in blocks)
        sections = range(self.section_count + 1)
        self.offsets: dict[int, int] = {}  # of the placed blocks, by number
        self.levels = [0 for _ in sections]
        # The rest describes the blocks that wait to be placed.
        self.waiting: list[list[Block]] = [[] for _ in sections]  # by their first section
        link_changes, load_changes = [0 for _ in sections], [0 for _ in sections]
        for block in blocks:
            self.waiting[block.start].append(block)
            link_changes[block.start + 1] += 1
            link_changes[block.stop] -= 1
            load_changes[block.start] += block.size
            load_changes[block.stop] -= block.size
        self.links = list(accumulate(link_changes))  # how many reach in from the section before
        # The highest level from which a section's blocks can be stacked within the capacity.
        self.limits = [2 * (align(capacity, alignment) - load) for load in accumulate(load_changes)]

    def valleys(self) -> Iterator[Valley]:
        """A neighbour that no waiting block reaches into is independent, so it is no wall."""
        levels, links = self.levels, self.links
        start, left_wall = 0, NO_WALL
        for stop in range(1, self.section_count + 1):
            level = levels[start]
            right_wall = levels[stop] if links[stop] else NO_WALL
            if right_wall == level:
                continue
            if left_wall > level < right_wall and (links[start] or self.waiting[start]):
                yield Valley(start, stop, level, left_wall, right_wall)
            start, left_wall = stop, level if links[stop] else NO_WALL

    def blocks_within(self, valley: Valley) -> list[Block]:
        stop, room = valley.stop, self.capacity - valley.level // 2
        return [
            block
            for blocks in self.waiting[valley.start : stop]
            for block in blocks
            if block.stop <= stop and block.size - block.padding <= room
        ]

    def make(self, move: Move) -> None:
        if move.block is not None:
            self.offsets[move.block.number] = self.levels[move.start] // 2
            self.waiting[move.start].remove(move.block)
            self._count(move.block, -1)
        self.levels[move.start : move.start + len(move.levels)] = move.levels

    def undo(self, move: Move, valley: Valley) -> None:
        if move.block is not None:
            del self.offsets[move.block.number]
            self.waiting[move.start].append(move.block)
            self._count(move.block, +1)
        self.levels[move.start : move.start + len(move.levels)] = [valley.level] * len(move.levels)

    def _count(self, block: Block, change: int) -> None:
        start, stop, drop = block.start, block.stop, 2 * block.size * change
        self.limits[start:stop] = [limit - drop for limit in self.limits[start:stop]]
        self.links[start + 1 : stop] = [links + change for links in self.links[start + 1 : stop]]
