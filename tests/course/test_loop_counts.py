"""The counts that judge schedules, against figures worked out on paper."""

import pytest
from support.tuning import naive_matmul

import tensorglass as tg
from tensorglass import course
from tensorglass.workbench.course.catalog.loop_counts import step_of, why_not_a_tile
from tensorglass.workbench.course.catalog.simulated_cache import accesses_in_order, count_misses


def split_matmul(rows, columns):
    local = naive_matmul(24, 48, 8).cache_write("c", name="acc").compute_at("acc", "j")
    split = local.split("i", rows).split("j", columns)
    return split.reorder("i_outer", "j_outer", "k", "i_inner", "j_inner")


TILE = split_matmul(6, 16)


@pytest.mark.parametrize(
    "schedule",
    [
        TILE.vectorize("j_inner"),
        TILE.split("j_inner", 8, names=("v", "lane")).unroll("v").vectorize("lane"),
        TILE.vectorize("j_inner").split("k", 4).unroll("k_inner"),
    ],
    ids=["one long vector", "two vectors", "an unrolled sum"],
)
def test_a_tile_counts_the_same_however_it_is_written(schedule):
    step = step_of(schedule.unroll("i_inner").kernel)
    assert (step.registers, step.loads_per_multiply_add) == (15, 8 / 12)


@pytest.mark.parametrize(
    ("schedule", "words"),
    [
        (TILE.unroll("i_inner"), "one number at a time"),
        (TILE.vectorize("j_inner"), "Each step of i_inner adds to other sums"),
        (split_matmul(2, 12).unroll("i_inner").vectorize("j_inner"), "does not fill"),
        (split_matmul(8, 16).unroll("i_inner").vectorize("j_inner"), "needs 19 registers"),
        (naive_matmul(8, 8, 8).reorder("k", "j").vectorize("j"), "The sums are in c"),
        (naive_matmul(8, 8, 8).vectorize("k"), "b[k, j] is gathered: its stride along k is 8"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_each_fault_of_a_tile_is_named(schedule, words):
    assert words in why_not_a_tile(schedule.kernel, step_of(schedule.kernel), 16)


def test_accesses_come_in_the_order_of_the_loops():
    kernel = naive_matmul(2, 3, 2).kernel
    expected = [2 * i + k for i in range(2) for _ in range(3) for k in range(2)]
    assert [at for name, at in accesses_in_order(kernel) if name == "a"] == expected


def test_a_transpose_misses_on_every_read_unless_a_column_fits():
    kernel = tg.parse(course.exercise("schedules.transpose").cases[0]).kernels[0]  # 32 by 32
    assert count_misses(kernel, 24) == 32 * 32 + 64
    assert count_misses(kernel, 40) == 64 + 64
