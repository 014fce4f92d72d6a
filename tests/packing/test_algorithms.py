import os
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from itertools import combinations, count
from pathlib import Path

import pytest
from support.lifetimes import MODELS, skipping
from support.packing import (
    conflicting_pairs,
    first_fit,
    free_place,
    jigsaw,
    least_total,
    problem_of,
    random_problem,
)

import tensorglass as tg
from tensorglass.compiler.packing import best, hill_climb, search, shrink
from tensorglass.compiler.packing import first_fit as fitting
from tensorglass.compiler.packing.packers import BUILT_IN, pack
from tensorglass.compiler.packing.problem import Buffer, Pool, Problem

GREEDY = ("greedy_by_size", "greedy_by_conflicts")
# The memory pressure is 12, but no plan is that small.
AWKWARD = [
    *[(1, 4, 2), (6, 7, 7), (3, 6, 8), (0, 1, 6), (0, 2, 5)],
    *[(5, 6, 3), (1, 3, 5), (2, 3, 2), (2, 4, 2)],
]


def greedy_reference(problem, algorithm):
    pairs = conflicting_pairs(problem)
    counts = Counter(name for pair in pairs for name in pair)

    def key(b):
        by_size = algorithm == "greedy_by_size"
        return (b.size, counts[b.name], b.name) if by_size else (counts[b.name], b.size, b.name)

    placed = first_fit(problem, pairs, sorted(problem.buffers, key=key, reverse=True))
    return {buffer.name: place for buffer, place in placed.items()}


@pytest.mark.parametrize("algorithm", GREEDY)
def test_greedy_follows_its_rule(algorithm):
    # With 190 buffers, some have enough neighbours to be fitted by NumPy.
    crowded = random_problem(4, 190)
    assert max(fitting.Layout(crowded).graph.counts) > fitting.CROWD
    for problem in [crowded, *(random_problem(seed, 12) for seed in range(40))]:
        assert pack(problem, algorithm).placements == greedy_reference(problem, algorithm)


def test_pressure_is_the_heaviest_set_of_conflicting_buffers():
    for problem in [random_problem(seed, 8) for seed in range(30)]:
        pairs = conflicting_pairs(problem)
        assert problem.pressure == max(
            sum(buffer.size for buffer in group)
            for length in range(1, 9)
            for group in combinations(problem.buffers, length)
            if all(frozenset((a.name, b.name)) in pairs for a, b in combinations(group, 2))
        )


@pytest.mark.parametrize("algorithm", BUILT_IN)
def test_a_conflict_counts_in_both_directions(algorithm):
    buffers = [Buffer("a", 3, 0, 0), Buffer("b", 5, 0, 0), Buffer("c", 4, 0, 0)]
    pools = [Pool("main", alignment=1)]
    forwards = pack(Problem(buffers, pools, [("a", "b")]), algorithm)
    assert forwards == pack(Problem(buffers, pools, [("b", "a"), ("a", "b")]), algorithm)
    assert (forwards.pool_sizes, forwards.ratio) == ({"main": 8}, 1)


def test_best_finds_the_optimum_without_the_help_of_climbing():
    for problem in [random_problem(seed, 5) for seed in range(80)]:
        assert pack(problem, "best", attempts=0).total == least_total(problem)


def test_best_proves_that_the_pressure_is_out_of_reach():
    plan = pack(problem_of(AWKWARD), "best", seconds=float("inf"))
    assert (plan.pressure, plan.total) == (12, 13)
    with pytest.raises(tg.PoolOverflowError) as caught:
        tg.pack_buffers(AWKWARD, capacity=12, seconds=float("inf"))
    assert caught.value.needed == {"main": 13}
    # The same conflicts as pairs are solved by trying the orders, which shares no search.
    problem = problem_of(AWKWARD)
    as_pairs = replace(problem, conflicts=[tuple(pair) for pair in conflicting_pairs(problem)])
    assert pack(as_pairs, "best", attempts=0, seconds=float("inf")).total == 13


@pytest.mark.parametrize("cap", [None, 1000])
@pytest.mark.parametrize("seed", range(4))
def test_best_solves_a_jigsaw(seed, cap):
    problem = problem_of(jigsaw(seed, 60, 1000), Pool("main", cap, alignment=1))
    assert pack(problem, "best", attempts=0, seconds=float("inf")).total == 1000


def test_best_stops_when_the_time_is_up(monkeypatch):
    ticks = count()
    for module in (best, hill_climb, search, shrink):
        monkeypatch.setattr(module, "monotonic", lambda: next(ticks))
    plan = pack(problem_of(jigsaw(0, 200, 1000)), "best", attempts=0, seconds=30)
    assert plan.total > 1000
    assert 30 < next(ticks) < 40


def test_ctrl_c_ends_the_search(monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    monkeypatch.setattr(search, "monotonic", interrupt)
    with pytest.raises(KeyboardInterrupt):
        pack(problem_of(jigsaw(0, 60, 1000)), "best", attempts=0)


def test_hill_climb_never_loses_and_respects_preference():
    for problem in [random_problem(seed, 14) for seed in range(40)]:
        plan = pack(problem, attempts=20)
        assert plan.total <= min(pack(problem, algorithm).total for algorithm in GREEDY)
        pairs = conflicting_pairs(problem)
        for buffer in problem.buffers:
            others = {b: plan.placements[b.name] for b in problem.buffers if b is not buffer}
            assert free_place(problem, pairs, buffer, others)[0] == plan.placements[buffer.name][0]


@pytest.mark.parametrize("model", MODELS)
def test_hill_climb_is_tight_on_models(model):
    assert pack(Problem(MODELS[model](500), [Pool("main")])).ratio <= 1.03


@pytest.mark.parametrize("fallback", [[], [Pool("slow")]])
def test_hill_climb_goes_on_when_the_greedy_orders_overflow(fallback):
    unbounded = Problem(skipping(500), [Pool("fast")])
    assert all(pack(unbounded, algorithm).ratio > 1 for algorithm in GREEDY)
    plan = pack(replace(unbounded, pools=[Pool("fast", unbounded.pressure), *fallback]))
    assert plan.total == plan.pool_sizes["fast"] == unbounded.pressure


def test_best_keeps_everything_in_a_fast_pool_that_is_just_large_enough():
    problem = problem_of(jigsaw(1, 60, 1000), Pool("fast", 1000, 1), Pool("slow", 5000, 1))
    assert pack(problem, "best", attempts=0).pool_sizes == {"fast": 1000, "slow": 0}


def test_hill_climb_does_work_in_proportion_to_the_buffers(monkeypatch):
    fits = []
    fit = fitting.Layout.first_fit
    monkeypatch.setattr(fitting.Layout, "first_fit", lambda *args: fits.append(1) or fit(*args))
    for copies in (60, 240):
        fits.clear()
        rows = [(a + 7 * i, b + 7 * i, size) for i in range(copies) for a, b, size in AWKWARD]
        assert pack(problem_of(rows), attempts=100).ratio > 1
        assert 3 * len(rows) < len(fits) < 20 * len(rows)


def test_hill_climb_is_the_same_in_every_process():
    call = "pack(random_problem(3, 40), attempts=30, random_state=5)"
    script = (
        f"import sys; sys.path.append({str(Path(__file__).parents[1])!r})\n"
        "from support.packing import random_problem\n"
        "from tensorglass.compiler.packing.packers import pack\n"
        f"print({call})"
    )
    expected = pack(random_problem(3, 40), attempts=30, random_state=5)
    for seed in ("1", "2"):
        environment = {**os.environ, "PYTHONHASHSEED": seed}
        printed = subprocess.check_output(
            [sys.executable, "-c", script], env=environment, text=True
        )
        assert printed.strip() == str(expected)
