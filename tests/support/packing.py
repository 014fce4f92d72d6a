"""Small packing problems, and slow but plain references for them."""

from itertools import combinations, permutations
from random import Random

from tensorglass.compiler.packing.problem import Buffer, Pool, Problem


def conflicting_pairs(problem):
    if problem.conflicts is not None:
        return {frozenset(pair) for pair in problem.conflicts}
    return {
        frozenset((a.name, b.name))
        for a, b in combinations(problem.buffers, 2)
        if max(a.lower, b.lower) < min(a.upper, b.upper)
    }


def free_place(problem, pairs, buffer, placed):
    """The first place that is clear of `placed`, which maps buffers to places, or None."""
    for pool in problem.candidates_of(buffer):
        taken = [
            (offset, offset + other.size)
            for other, (name, offset) in placed.items()
            if name == pool.name and other.size and frozenset((buffer.name, other.name)) in pairs
        ]
        step = max(pool.alignment, buffer.alignment)
        for start in sorted({0, *(-(-end // step) * step for _, end in taken)}):
            end = start + buffer.size
            clear = all(end <= low or high <= start for low, high in taken)
            if clear and (pool.cap is None or end <= pool.cap):
                return pool.name, start
    return None


def first_fit(problem, pairs, order):
    placed = {}
    for buffer in order:
        placed[buffer] = free_place(problem, pairs, buffer, placed)
        if placed[buffer] is None:
            return None
    return placed


def least_total(problem):
    """The optimum, found by trying every order. None if nothing fits."""
    pairs, totals = conflicting_pairs(problem), []
    for order in permutations(problem.buffers):
        if (placed := first_fit(problem, pairs, order)) is not None:
            sizes = {}
            for buffer, (pool, offset) in placed.items():
                sizes[pool] = max(sizes.get(pool, 0), offset + buffer.size)
            totals.append(sum(sizes.values()))
    return min(totals, default=None)


def random_problem(seed, count):
    """Any mixture of pools, caps, pins, alignments, empty buffers and explicit conflicts."""
    random = Random(seed)
    pools = [Pool("main", None, random.choice([1, 1, 4]))]
    if random.random() < 0.4:
        pools.insert(0, Pool("fast", random.randint(8, 3 * count), random.choice([1, 2])))
    alignments = random.choice([[1], [1], [1, 2, 8]])
    buffers = []
    for number in range(count):
        lower = random.randint(0, 6)
        upper = lower + random.randint(1, 4)
        pins = ("main",) if random.random() < 0.1 else ()
        size = random.randint(0, 12)
        buffers.append(Buffer(f"b{number}", size, lower, upper, random.choice(alignments), pins))
    pairs = [(a.name, b.name) for a, b in combinations(buffers, 2) if random.random() < 0.5]
    return Problem(buffers, pools, pairs if random.random() < 0.3 else None)


def jigsaw(seed, pieces, capacity):
    """(lower, upper, size) rows that fill a pool without a hole, so the optimum is `capacity`."""
    random = Random(seed)
    rows = [(0, 1000, capacity)]
    while len(rows) < pieces:
        rows.sort(key=lambda row: (row[1] - row[0]) * row[2] * random.random())
        lower, upper, size = rows.pop()
        if random.random() < 0.5 and upper - lower > 1:
            cut = random.randint(lower + 1, upper - 1)
            rows += [(lower, cut, size), (cut, upper, size)]
        else:
            cut = random.randint(1, size)
            rows += [(lower, upper, part) for part in (cut, size - cut) if part]
    return rows


def problem_of(rows, *pools):
    buffers = [Buffer(str(i), size, lower, upper) for i, (lower, upper, size) in enumerate(rows)]
    return Problem(buffers, pools or [Pool("main", alignment=1)])
