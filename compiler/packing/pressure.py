"""Lower bounds: buffers that all conflict with each other must lie one above the other."""

from collections import Counter
from collections.abc import Iterable, Mapping

CLIQUE_WORK = 2_000_000


def align(offset: int, alignment: int) -> int:
    return -(-offset // alignment) * alignment


def peak_load(lifetimes: Iterable[tuple[int, int, int]], alignment: int = 1) -> int:
    """The tallest stack of (lower, upper, size) buffers that are live together.

    Every buffer in a stack is padded to the alignment, except for the one on top.
    """
    events = []
    for lower, upper, size in lifetimes:
        events += [(lower, +1, size), (upper, -1, size)]
    load = peak = 0
    paddings: Counter[int] = Counter()
    for _, change, size in sorted(events):  # at equal times, ends come before starts
        padding = -size % alignment
        load += change * (size + padding)
        paddings[padding] += change
        if not paddings[padding]:
            del paddings[padding]
        if load > peak:
            peak = max(peak, load - max(paddings))
    return peak


def heaviest_clique(sizes: Mapping[str, int], pairs: Iterable[tuple[str, str]]) -> int:
    """The largest total size of buffers that all conflict, by branch and bound.

    That is NP-hard, so the work is limited. Any clique found by then is still a lower bound.
    """
    names = sorted(sizes, key=lambda name: -sizes[name])
    number = {name: position for position, name in enumerate(names)}
    weights = [sizes[name] for name in names]
    # A clique is built from its largest buffer down, so that it is met only once.
    smaller: list[set[int]] = [set() for _ in names]
    for first, second in pairs:
        smaller[min(number[first], number[second])].add(max(number[first], number[second]))

    heaviest = work = 0
    # Each entry is a clique's weight without its last member, that member, and who could join.
    everyone = set(range(len(names)))
    stack = [(0, member, everyone) for member in reversed(range(len(names)))]
    while stack and work < CLIQUE_WORK:
        weight, member, joinable = stack.pop()
        weight += weights[member]
        heaviest = max(heaviest, weight)
        joinable = joinable & smaller[member]
        work += 1 + len(joinable)
        if weight + sum(weights[other] for other in joinable) > heaviest:
            stack += [(weight, other, joinable) for other in sorted(joinable, reverse=True)]
    return heaviest
