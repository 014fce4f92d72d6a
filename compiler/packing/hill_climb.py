"""Improve a greedy order by small changes around the buffers that stick out at the top.

Each pool has a target, its share of the memory pressure. A buffer's penalty grows with how far
it sticks out above that, and a change stays if the penalties do not rise in sum. The pool's size
would be a poor guide: a model repeats its layers, so it has many equal peaks, and mending one of
them leaves the size as it was.

A change refits only the buffers that it disturbs, so its cost does not grow with the model.
"""

import math
from dataclasses import replace
from heapq import heappop, heappush
from random import Random
from time import monotonic

from tensorglass.compiler.packing.first_fit import (
    Layout,
    Spot,
    order_by_conflicts,
    order_by_size,
)
from tensorglass.compiler.packing.problem import Plan, Problem
from tensorglass.compiler.packing.targets import least_total, pool_targets

WORK_PER_ATTEMPT_AND_BUFFER = 1.5
FEWEST_BUFFERS_PAID_FOR = 500  # small problems get as much work as one of this size
FEWEST_CHANGES = 4  # in one attempt
UPHILL_CHANCE = 0.02  # of keeping a change for the worse, which gets out of local minima
OVERFLOW_WEIGHT = 100  # a byte over a cap counts as this many over a target


def hill_climb(
    problem: Problem, random_state: int, attempts: int, deadline: float = math.inf
) -> Plan:
    """The best plan seen. An attempt tries a change near each buffer that is close to the top."""
    if len(problem.pools) == 1:
        # A lone pool is made small whatever its cap. This way a cap cannot change the outcome.
        problem = replace(problem, pools=[replace(problem.pools[0], cap=None)])
    layout = Layout(problem)
    bound = least_total(problem)
    by_size = order_by_size(layout)
    best = layout.arrange(by_size)
    if layout.score_of(best)[:2] == (0, bound):
        return best
    other = layout.arrange(order_by_conflicts(layout))
    best = other if layout.score_of(other) < layout.score_of(best) else layout.arrange(by_size)

    climber = _Climber(layout, Random(random_state))
    paid_for = max(len(problem.buffers), FEWEST_BUFFERS_PAID_FOR)
    work_limit = layout.work + attempts * paid_for * WORK_PER_ATTEMPT_AND_BUFFER
    best_score, best_spots = layout.score_of(best), (layout.pools[:], layout.offsets[:])
    for _ in range(attempts):
        if best_score[:2] == (0, bound) or not climber.penalties:
            break
        if layout.work > work_limit or monotonic() > deadline:
            break
        for index in climber.near_the_top():
            if index in climber.penalties and layout.work <= work_limit and monotonic() <= deadline:
                climber.try_change_near(index)
        if (score := layout.score(layout.pool_sizes())) < best_score:
            best_score, best_spots = score, (layout.pools[:], layout.offsets[:])
    layout.pools, layout.offsets = best_spots
    return layout.plan()


class _Climber:
    def __init__(self, layout: Layout, random: Random) -> None:
        self.layout = layout
        self.random = random
        self.targets = pool_targets(layout.problem)
        self.penalties: dict[int, int] = {}  # of the buffers that have one
        for index in range(len(layout.sizes)):
            self._put(index, (layout.pools[index], layout.offsets[index]))

    def near_the_top(self) -> list[int]:
        worst = max(self.penalties.values())
        self.layout.work += len(self.penalties)
        found = [index for index, penalty in self.penalties.items() if 2 * penalty >= worst]
        self.random.shuffle(found)
        return found * math.ceil(FEWEST_CHANGES / len(found))

    def try_change_near(self, index: int) -> None:
        """Let a buffer near this one choose before a neighbour that chose first, or after it."""
        ranks, random = self.layout.ranks, self.random
        hopeless = 2 * self.penalties[index]  # a rise that further moves will hardly make up for
        for _ in range(random.randrange(3)):
            index = self._neighbour_of(index)
        other = self._neighbour_of(index)
        old_rank = ranks[index]
        # Ranks are real numbers, so that one can change without renumbering the rest.
        step = random.uniform(0.01, 1)
        new_rank = ranks[other] - step if ranks[other] < old_rank else ranks[other] + step
        low, high = sorted((old_rank, new_rank))
        passed = [each for each in self._neighbours(index) if low <= ranks[each] <= high]
        if any(ranks[each] == new_rank for each in passed):
            return  # neighbours of equal rank would not avoid each other

        ranks[index] = new_rank
        uphill = random.random() < UPHILL_CHANCE
        rise, old_spots = self._refit([index, *passed], math.inf if uphill else hopeless)
        if rise > 0 and not uphill:
            ranks[index] = old_rank
            for moved, spot in old_spots.items():
                self._put(moved, spot)

    def _refit(self, disturbed: list[int], hopeless: float) -> tuple[int, dict[int, Spot]]:
        """Restore first fit, in order of rank. Return the rise in penalties, and what moved."""
        layout, ranks = self.layout, self.layout.ranks
        pools, offsets, sizes = layout.pools, layout.offsets, layout.sizes
        queue = sorted((ranks[index], index) for index in disturbed)
        queued = set(disturbed)
        rise, old_spots = 0, {}
        while queue and rise <= hopeless:
            rank, index = heappop(queue)
            old_spot, spot = (pools[index], offsets[index]), layout.first_fit(index)
            if spot == old_spot:
                continue
            old_spots[index] = old_spot
            rise += self._put(index, spot)
            # Buffers that lie wholly below both spots in the same pool are not affected.
            pool, floor = spot[0], min(spot[1], old_spot[1]) if spot[0] == old_spot[0] else -1
            for other in self._neighbours(index):
                if ranks[other] <= rank or other in queued:
                    continue
                if pools[other] != pool or offsets[other] + sizes[other] > floor:
                    queued.add(other)
                    heappush(queue, (ranks[other], other))
        return rise, old_spots

    def _put(self, index: int, spot: Spot) -> int:
        """Move a buffer, and return how much its penalty rose."""
        layout = self.layout
        layout.pools[index], layout.offsets[index] = pool, offset = spot
        top = offset + layout.sizes[index]
        excess = max(0, top - self.targets[pool])
        penalty = (excess + OVERFLOW_WEIGHT * max(0, top - layout.caps[pool])) ** 2
        rise = penalty - self.penalties.pop(index, 0)
        if penalty:
            self.penalties[index] = penalty
        return rise

    def _neighbours(self, index: int) -> list[int]:
        self.layout.work += 4 + self.layout.graph.counts[index] // 2
        return self.layout.graph.neighbours(index)

    def _neighbour_of(self, index: int) -> int:
        return self.random.choice(self._neighbours(index) or [index])
