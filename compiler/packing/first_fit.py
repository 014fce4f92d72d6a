"""First fit: take the buffers in some order, and give each the lowest place that is free.

Every algorithm here but the skyline search is a way of choosing that order.
"""

from array import array
from collections.abc import Sequence

import numpy as np

from tensorglass.compiler.packing.arguments import LARGEST
from tensorglass.compiler.packing.conflicts import CROWD, ConflictGraph
from tensorglass.compiler.packing.problem import Plan, Problem

Spot = tuple[int, int]  # a pool's position in the problem, and an offset

WORK_PER_FIT = 12  # what a call costs, in units of looking at one neighbour


class Layout:
    """A place for each buffer, and the ranks that order them. Lower ranks choose first."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.graph = ConflictGraph(problem)
        self.caps = [LARGEST if pool.cap is None else pool.cap for pool in problem.pools]
        number = {pool.name: position for position, pool in enumerate(problem.pools)}
        # For each buffer, its candidates with the alignment that it needs in each.
        self.choices = [
            [
                (number[pool.name], max(pool.alignment, buffer.alignment))
                for pool in problem.candidates_of(buffer)
            ]
            for buffer in problem.buffers
        ]
        # An `array` is quick to index from Python, and NumPy can view it without a copy.
        self.sizes = array("q", [buffer.size for buffer in problem.buffers])
        zeros = [0] * len(self.sizes)
        self.ranks = array("d", zeros)
        self.pools = array("q", zeros)
        self.offsets = array("q", zeros)
        self.work = 0  # stands in for time, and is the same in every process

    def arrange(self, order: Sequence[int]) -> Plan:
        for rank, index in enumerate(order):
            self.ranks[index] = rank
        for index in order:
            self.pools[index], self.offsets[index] = self.first_fit(index)
        return self.plan()

    def first_fit(self, index: int) -> Spot:
        """The lowest place clear of all neighbours of lower rank, in the first pool with room.

        If no pool has room, this is the place that exceeds a cap least. The plan is then not
        valid, but it can be improved, and it shows what is in the way.
        """
        crowded = self.graph.counts[index] > CROWD
        lowest_gap = self._lowest_gap_in_crowd if crowded else self._lowest_gap
        size = self.sizes[index]
        misses = []
        for pool, alignment in self.choices[index]:
            offset = lowest_gap(index, pool, alignment) if size else 0
            overflow = offset + size - self.caps[pool]
            if overflow <= 0:
                return pool, offset
            misses.append((overflow, pool, offset))
        return min(misses)[1:]

    def _lowest_gap(self, index: int, pool: int, alignment: int) -> int:
        ranks, pools, offsets, sizes = self.ranks, self.pools, self.offsets, self.sizes
        rank, size = ranks[index], sizes[index]
        neighbours = self.graph.neighbours(index)
        self.work += WORK_PER_FIT + len(neighbours)
        below = [other for other in neighbours if ranks[other] < rank and pools[other] == pool]
        below.sort(key=offsets.__getitem__)
        offset = 0
        for other in below:
            if offset + size <= offsets[other]:
                break
            end = offsets[other] + sizes[other]
            if end > offset:
                offset = end + -end % alignment
        return offset

    def _lowest_gap_in_crowd(self, index: int, pool: int, alignment: int) -> int:
        others = self.graph.neighbour_array(index)
        self.work += 2 * CROWD + len(others) // 8
        others = others[np.asarray(self.ranks)[others] < self.ranks[index]]
        others = others[np.asarray(self.pools)[others] == pool]
        starts = np.asarray(self.offsets)[others]
        ends = starts + np.asarray(self.sizes)[others]
        # Memory is free wherever as many buffers have ended as have started.
        gap_starts = np.append(0, np.sort(ends + -ends % alignment))
        gap_ends = np.append(np.sort(starts), LARGEST)
        return int(gap_starts[np.argmax(gap_starts + self.sizes[index] <= gap_ends)])

    def pool_sizes(self) -> list[int]:
        tops = np.asarray(self.offsets) + np.asarray(self.sizes)
        pools = np.asarray(self.pools)
        self.work += CROWD + len(tops) // 32
        return [int(tops[pools == pool].max(initial=0)) for pool in range(len(self.caps))]

    def score(self, pool_sizes: Sequence[int]) -> tuple[int, ...]:
        """Less is better: bytes over the caps, then the total, then the less preferred pools."""
        overflow = sum(max(0, size - cap) for size, cap in zip(pool_sizes, self.caps, strict=True))
        return overflow, sum(pool_sizes), *reversed(pool_sizes)

    def score_of(self, plan: Plan) -> tuple[int, ...]:
        return self.score(list(plan.pool_sizes.values()))

    def plan(self) -> Plan:
        names = [self.problem.pools[pool].name for pool in self.pools]
        return Plan.of(self.problem, list(zip(names, self.offsets, strict=True)))


def order_by_size(layout: Layout) -> list[int]:
    buffers, counts = layout.problem.buffers, layout.graph.counts
    keys = [(buffer.size, counts[index], buffer.name) for index, buffer in enumerate(buffers)]
    return sorted(range(len(keys)), key=keys.__getitem__, reverse=True)


def order_by_conflicts(layout: Layout) -> list[int]:
    buffers, counts = layout.problem.buffers, layout.graph.counts
    keys = [(counts[index], buffer.size, buffer.name) for index, buffer in enumerate(buffers)]
    return sorted(range(len(keys)), key=keys.__getitem__, reverse=True)
