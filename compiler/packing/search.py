"""Decide whether blocks fit a capacity, by depth-first search over a skyline.

Canonical plans, the test of each section's room and the dominance rule are ideas of MiniMalloc
(Moffitt, ASPLOS 2023). Three ideas from constraint solvers keep the tree small enough for Python:

- Branch where the search is most likely to fail: on the section with the fewest moves, divided
  by how often it has been a dead end.
- Jump back. A failure is blamed on the sections that caused it. A move that changed none of
  them was not at fault, so its alternatives are skipped.
- Restart. One bad move near the root can take very long to refute, so runs are short, and each
  tries the blocks in another order.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from random import Random
from time import monotonic

from tensorglass.compiler.packing.skyline import NO_WALL, Block, Move, Skyline, Valley

SHORTEST_RUN = 500  # moves

# Blocks with higher keys are tried first. No one order suits all problems.
ORDERS: tuple[Callable[[Block], int], ...] = (
    lambda block: (block.stop - block.start) * block.size,
    lambda block: block.stop - block.start,
    lambda block: block.size,
    lambda block: block.stop - block.start,
)


@dataclass
class _Branch:
    valley: Valley
    untried: Iterator[Move]
    blame: int  # a bit for each section that has had a part in the failures here
    made: Move | None = None


class Search:
    """The blocks must not exceed the capacity in any one section."""

    def __init__(
        self, blocks: Sequence[Block], capacity: int, alignment: int, random: Random
    ) -> None:
        self.blocks = blocks
        self.capacity = capacity
        self.alignment = alignment
        self.random = random
        self.impossible = False  # True once that is proved
        self._runs = 0
        self._dead_ends = [0.0] * max(block.stop for block in blocks)
        self._keys: dict[int, float] = {}

    def resume(self, effort: int, deadline: float) -> dict[int, int] | None:
        """Search for as long as `effort` shortest runs. Return offsets by number, if found."""
        while effort > 0 and not self.impossible and monotonic() < deadline:
            order = ORDERS[self._runs % len(ORDERS)]
            self._keys = {b.number: order(b) * self.random.uniform(1, 2) for b in self.blocks}
            self._dead_ends = [count / 2 for count in self._dead_ends]  # old lessons fade
            self._runs += 1
            length = luby(self._runs)
            effort -= length
            move_limit = length * max(SHORTEST_RUN, 2 * len(self.blocks))
            if (offsets := self._run(move_limit, deadline)) is not None:
                return offsets
        return None

    def _run(self, move_limit: int, deadline: float) -> dict[int, int] | None:
        skyline = Skyline(self.blocks, self.capacity, self.alignment)
        path: list[_Branch] = []
        for _ in range(move_limit):
            if monotonic() > deadline:
                break
            path.append(self._branch(skyline))
            while (move := next(path[-1].untried, None)) is None:
                _jump_back(path, skyline)
                if not path:
                    self.impossible = True
                    return None
            path[-1].made = move
            skyline.make(move)
            if len(skyline.offsets) == len(self.blocks):
                return skyline.offsets
        return None

    def _branch(self, skyline: Skyline) -> _Branch:
        options = []
        for valley in skyline.valleys():
            blocks = skyline.blocks_within(valley)
            if valley.level % 2 or not blocks:
                return _Branch(valley, self._waste(skyline, valley, blocks), _with_walls(valley))
            options.append((*self._tightest_section(skyline, valley, blocks), valley, blocks))
        urgency, section, may_close, valley, blocks = min(options)
        moves = self._fill(valley, blocks, section, may_close)
        return _Branch(valley, moves if urgency else self._fail_at(section), _with_walls(valley))

    def _tightest_section(
        self, skyline: Skyline, valley: Valley, blocks: list[Block]
    ) -> tuple[float, int, bool]:
        """The section with the fewest moves for its dead ends, and whether it may be closed."""
        changes = [0] * (valley.stop - valley.start + 1)
        for block in blocks:
            changes[block.start - valley.start] += 1
            changes[block.stop - valley.start] -= 1
        # A closed section's next block reaches over a wall, or rests on another of these.
        lowest_top = valley.level + 2 * min(block.size for block in blocks)
        next_level = min(valley.left_wall, valley.right_wall, lowest_top)
        limits, dead_ends = skyline.limits, self._dead_ends
        tightest = (float("inf"), valley.start, False)
        for section, covering in enumerate(accumulate(changes[:-1]), valley.start):
            may_close = next_level <= limits[section]
            if covering or not may_close:
                moves = (covering + may_close) / (1 + dead_ends[section])
                if moves < tightest[0]:
                    tightest = (moves, section, may_close)
        return tightest

    def _fill(
        self, valley: Valley, blocks: list[Block], section: int, may_close: bool
    ) -> Iterator[Move]:
        """Put each block that covers the section on the floor in turn, and at last none."""
        covering = [block for block in blocks if block.start <= section < block.stop]
        covering.sort(key=lambda b: (_snugness(b, valley), self._keys[b.number]), reverse=True)
        # Blocks of one shape are interchangeable, so one stands for all.
        for block in {block._replace(number=0): block for block in covering}.values():
            top = valley.level + 2 * block.size
            yield Move(block.start, [top] * (block.stop - block.start), block)
        if not may_close:
            yield from self._fail_at(section)
            return
        # Sections that only those blocks could have filled close with it.
        levels = [valley.level + 1] * (valley.stop - valley.start)
        for block in blocks:
            if not block.start <= section < block.stop:
                start, stop = block.start - valley.start, block.stop - valley.start
                levels[start:stop] = [valley.level] * (stop - start)
        yield Move(valley.start, levels)

    def _waste(self, skyline: Skyline, valley: Valley, blocks: list[Block]) -> Iterator[Move]:
        """Raise a valley in which nothing more is placed to its lower wall."""
        wall = min(valley.left_wall, valley.right_wall)
        if wall == NO_WALL:
            return
        for section in range(valley.start, valley.stop):
            if wall > skyline.limits[section]:
                yield from self._fail_at(section)
                return
        # Dominance: if a block fits into the hole, the plan that puts it there is no worse.
        if all(valley.level // 2 + block.size > wall // 2 for block in blocks):
            yield Move(valley.start, [wall] * (valley.stop - valley.start))

    def _fail_at(self, section: int) -> Iterator[Move]:
        self._dead_ends[section] += 1
        return iter(())


def _jump_back(path: list[_Branch], skyline: Skyline) -> None:
    """Drop the last branch, which has failed, and undo moves up to one that shares the blame."""
    blame = path.pop().blame
    while path:
        branch = path[-1]
        assert branch.made is not None
        skyline.undo(branch.made, branch.valley)
        if blame & _bits(branch.made.start, branch.made.start + len(branch.made.levels)):
            branch.blame |= blame
            return
        path.pop()


def _snugness(block: Block, valley: Valley) -> int:
    """How many steps in the skyline the block evens out, or avoids by filling the valley."""
    top = valley.level + 2 * block.size
    left, right = block.start == valley.start, block.stop == valley.stop
    flush = (left and top == valley.left_wall) + (right and top == valley.right_wall)
    return flush + (left and right)


def _with_walls(valley: Valley) -> int:
    start = valley.start - (valley.left_wall != NO_WALL)
    return _bits(start, valley.stop + (valley.right_wall != NO_WALL))


def _bits(start: int, stop: int) -> int:
    return (1 << stop) - (1 << start)


def luby(run: int) -> int:
    """1, 1, 2, 1, 1, 2, 4, 1, ...: mostly short runs, yet in the end one that is long enough."""
    while (run + 1).bit_count() != 1:
        run -= 2 ** (run.bit_length() - 1) - 1
    return (run + 1) // 2
