"""Whatever steps a schedule accepts, the compiled kernel computes what the naive one does."""

from collections import Counter

import pytest
from support.guard_pages import CrashError, in_child
from support.mistakes import plant
from support.native import IS_FULL_RUN
from support.schedule_trials import BATCH, FULL_RUN, run_trials, trial

from tensorglass.compiler.codegen.llvm import memory
from tensorglass.compiler.schedule import (
    barriers,
    dependence,
    padding,
    reorder,
    reshaping,
    rfactor,
    stages,
)

QUICK_RUN = 60
BATCHES = (
    [range(n, n + BATCH) for n in range(0, FULL_RUN, BATCH)] if IS_FULL_RUN else [range(QUICK_RUN)]
)


@pytest.mark.parametrize("seeds", BATCHES, ids=str)
def test_random_schedules(seeds):
    failures, counts = run_trials(seeds)
    assert not failures, failures[0]
    assert counts["schedules"] > 0.9 * len(seeds)


# A function, some of its text, and a mistake in its place. The number is a seed that shows it,
# which only saves time: the search goes on from there.
MISTAKES = {
    "split drops its guard": (2, reshaping, "split", "(guarded,)", "body"),
    "fuse multiplies negative extents": (
        18938,
        reshaping,
        "fuse",
        'apply("max", loop.extent, 0)',
        "loop.extent",
    ),
    "any loop may be parallel": (
        16,
        dependence,
        "carried_dependence",
        "shared_accesses(loop)",
        "[]",
    ),
    "any two loops may swap": (558, reorder, "_require_swappable", "if found:", "if False:"),
    "any loop may be distributed": (1844, reorder, "_distribute", "if found:", "if False:"),
    "compute_at ignores later stores": (39, stages, "compute_at", "if overwritten:", "if False:"),
    "rfactor folds without a guard": (
        1427,
        rfactor,
        "combining",
        "only_if(conditions",
        "only_if([]",
    ),
    "pad clears nothing": (85, padding, "_padded", "if trimming[factor]", "if False"),
    "no barriers": (42, barriers, "_collide", "first.buffer == second.buffer", "False"),
    "a load ignores its mask": (134, memory, "load", "mask is None or lanes == 1", "True"),
}


def first_failure(start):
    return next(filter(None, (trial(seed, Counter()) for seed in range(start, start + 2000))), None)


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_planted_mistake_is_caught(mistake, monkeypatch, tmp_path):
    seed, *change = MISTAKES[mistake]
    monkeypatch.setenv("TENSORGLASS_CACHE", str(tmp_path))
    plant(monkeypatch, *change)
    try:
        assert in_child(first_failure, seed)
    except CrashError:
        assert mistake == "a load ignores its mask"
