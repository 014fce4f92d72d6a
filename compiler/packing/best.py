"""The `best` algorithm: climb first, and then search for as long as there is time."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from random import Random
from time import monotonic

from tensorglass.compiler.packing.first_fit import Layout, order_by_size
from tensorglass.compiler.packing.hill_climb import hill_climb
from tensorglass.compiler.packing.problem import Plan, Pool, Problem
from tensorglass.compiler.packing.search import luby
from tensorglass.compiler.packing.shrink import shrink
from tensorglass.compiler.packing.targets import least_total

MOST_BUFFERS_FOR_ALL_ORDERS = 12
SHORTEST_CLIMB = 2000  # attempts


def best(problem: Problem, random_state: int, attempts: int, seconds: float) -> Plan:
    deadline = monotonic() + seconds
    random = Random(random_state)
    layout = Layout(problem)
    bound = least_total(problem)
    alone = len(problem.pools) == 1
    fitting_is_enough = alone and problem.pools[0].cap is not None

    def is_finished(plan: Plan) -> bool:
        overflow, total, *_ = layout.score_of(plan)
        met_goal = not overflow and (fitting_is_enough or total <= bound)
        return met_goal or bound > sum(layout.caps) or monotonic() > deadline

    plan = hill_climb(problem, random_state, attempts, deadline)
    if is_finished(plan):
        return plan

    if (pool := _pool_for_all(problem, bound)) is not None:
        # The skyline knows one alignment. With several it takes the largest, and may miss plans.
        exact = len({max(pool.alignment, buffer.alignment) for buffer in problem.buffers}) == 1
        settles_it = exact and (alone or pool.cap is None)
        # Otherwise the searches below may do better, so they get half of the time.
        until = deadline if settles_it else (monotonic() + deadline) / 2
        plan = min(plan, _in_one_pool(problem, pool, plan, random, until), key=layout.score_of)
        in_one_pool = plan.total == plan.pool_sizes[pool.name]
        if settles_it or (in_one_pool and pool.cap is not None and plan.total <= pool.cap):
            return plan

    if len(problem.buffers) <= MOST_BUFFERS_FOR_ALL_ORDERS:
        others = _better_orders(layout, layout.score_of(plan), deadline)
    else:
        others = _longer_climbs(problem, random, deadline)
    while not is_finished(plan) and (other := next(others, None)) is not None:
        plan = min(plan, other, key=layout.score_of)
    return plan


def _pool_for_all(problem: Problem, bound: int) -> Pool | None:
    """The pool that every buffer prefers, if it may hold them all and they have lifetimes."""
    preferred = {problem.candidates_of(buffer)[0] for buffer in problem.buffers}
    if problem.conflicts is not None or len(preferred) != 1:
        return None
    [pool] = preferred
    return pool if pool.cap is None or bound <= pool.cap else None


def _in_one_pool(problem: Problem, pool: Pool, plan: Plan, random: Random, until: float) -> Plan:
    alignment = max(pool.alignment, *(buffer.alignment for buffer in problem.buffers))
    roomy = Layout(_moved_into(problem, Pool(pool.name, None, alignment)))
    # Start from the order of the plan in hand, with its other pools on top of this one.
    spots = [(name != pool.name, name, offset) for name, offset in plan.placements.values()]
    roomy.arrange(sorted(range(len(spots)), key=spots.__getitem__))
    offsets = shrink(problem.buffers, roomy.offsets, alignment, pool.cap or 0, random, until)
    return Plan.of(problem, [(pool.name, offset) for offset in offsets])


def _moved_into(problem: Problem, pool: Pool) -> Problem:
    return Problem([replace(buffer, candidates=()) for buffer in problem.buffers], [pool])


def _better_orders(layout: Layout, score: tuple[int, ...], deadline: float) -> Iterator[Plan]:
    """Backtrack through the orders of first fit, and yield each plan that beats all before it."""
    neighbours = [set(layout.graph.neighbours(index)) for index in range(len(layout.sizes))]
    for index in range(len(layout.sizes)):
        layout.ranks[index] = math.inf

    def extend(waiting: list[int], last: int, pool_sizes: list[int]) -> Iterator[Plan]:
        nonlocal score
        if layout.score(pool_sizes) >= score or monotonic() > deadline:
            return  # pools only grow as buffers are added
        if not waiting:
            score = layout.score(pool_sizes)
            yield layout.plan()
        for index in waiting:
            if index < last and index not in neighbours[last]:
                continue  # the two do not affect each other, so one of their orders will do
            layout.ranks[index] = -len(waiting)
            layout.pools[index], layout.offsets[index] = pool, offset = layout.first_fit(index)
            grown = pool_sizes.copy()
            grown[pool] = max(grown[pool], offset + layout.sizes[index])
            yield from extend([other for other in waiting if other != index], index, grown)
            layout.ranks[index] = math.inf

    return extend(order_by_size(layout), 0, [0] * len(layout.caps))


def _longer_climbs(problem: Problem, random: Random, deadline: float) -> Iterator[Plan]:
    for run in count(1):
        yield hill_climb(problem, random.getrandbits(32), SHORTEST_CLIMB * luby(run), deadline)
