"""Answers that are nearly right are stopped at the right question, and told why."""

import pytest

import tensorglass as tg
from tensorglass import course, ops, passes


def verdict(name, answer, given):
    """The first question that fails, and its message."""
    exercise = course.exercise(name)
    case = exercise.prepare(exercise.cases[given] if isinstance(given, int) else given)
    result = exercise.attempt(answer, case)
    for question in ("validity", "equivalence", "goal"):
        if message := getattr(exercise, question)(case, result):
            return f"{question}: {message}"
    return "passes"


@pytest.mark.parametrize(
    ("words", "passes_needed"),
    [([0, 1, 2], 1), ([0, 32, 64, 1], 3), ([5, 5, 5], 1), ([0, 32, 0, 32], 2)],
)
def test_passes_are_those_counted_by_hand(words, passes_needed):
    assert verdict("gpu.bank_passes", lambda _: passes_needed, words) == "passes"
    assert "too few" in verdict("gpu.bank_passes", lambda _: passes_needed - 1, words)
    assert "more than" in verdict("gpu.bank_passes", lambda _: passes_needed + 1, words)


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (lambda s: s.spread(128), "spread does the exercise"),
        (lambda s: s.bind("j", "thread_x"), "only 64 threads for 256 elements"),
        (lambda s: s.fuse("i", "j").bind("i_j", "block_x"), "only 1 of the 32 lanes"),
        (lambda s: s.bind("i", "thread_x").bind("j", "thread_y"), "passes"),
        (lambda s: s.bind("i", "block_x").bind("j", "thread_x"), "passes"),
    ],
)
def test_a_binding_must_keep_every_lane_busy(answer, expected):
    assert expected in verdict("gpu.coalesce", answer, 0)


def turn(threads="thread_x(32)", source="x[i, 31 - j]", name="main", rows=32):
    return lambda *shape: (
        f"""
        @kernel
        def {name}(x: f32[{rows}, 32], y: Out[f32[32, 32]]):
            for j in block_x(32):
                for i in {threads}:
                    y[j, i] = {source}
    """
    )


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (turn(), "goal: It moves 1,152 simulated sectors, where 256 would do"),
        (turn(source="x[i, j]"), "equivalence: The kernel computes something else"),
        (turn(source="x[i, 32 - j]"), "equivalence: Out of bounds"),
        (turn(threads="thread_x(16)"), "equivalence: Unwritten"),
        (turn(threads="range(32)"), "validity: The kernel has no thread loop"),
        (turn(threads="thread_x(2048)"), "validity: The kernel main_kernel asks for 2,048"),
        (turn(source="z[i]"), "validity: "),
        (turn(name="other"), "validity: The text must define one kernel"),
        (turn(rows=40), "validity: The kernel must be main(x: f32[32, 32]"),
        (lambda *shape: None, "validity: The answer must return a kernel's text"),
    ],
)
def test_a_written_kernel_is_told_what_is_wrong(answer, expected):
    assert verdict("gpu.quarter_turn", answer, (32, 32)).startswith(expected)


def test_replacing_a_layer_whose_root_is_needed_misses_the_goal():
    def unguarded(function, rms_norm):
        x, gain = passes.wildcards("x", "gain")
        root = ops.sqrt(ops.add(ops.mean(ops.multiply(x, x), axes=(1,), keepdims=True), 0.25))
        layer = ops.multiply(ops.divide(x, root), gain)
        return passes.rewrite(function, [passes.Rule("r", layer, rms_norm(x, gain, epsilon=0.25))])

    assert verdict("project.find_rms_norm", unguarded, 0) == "passes"
    assert "for 0 of the 1 layers" in verdict("project.find_rms_norm", unguarded, 1)
    assert "done twice" in verdict("project.find_rms_norm", unguarded, -1)


def by_rows(schedule, keeps_scale=True):
    schedule = schedule.compute_at("scale", "i") if keeps_scale else schedule.inline("scale")
    return schedule.compute_at("squares", "i").split("k", 8).split("j", 8)


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (by_rows, "not one parallel loop"),
        (lambda s: by_rows(s).vectorize("j_inner").parallel("i"), "not loaded in vectors"),
        (lambda s: by_rows(s).vectorize("k_inner").vectorize("j_inner").parallel("i"), "All lanes"),
        (
            lambda s: (
                by_rows(s, keeps_scale=False)
                .rfactor("k_inner")
                .vectorize("k_inner")
                .vectorize("j_inner")
                .parallel("i")
            ),
            "96 square roots for 3 rows",
        ),
    ],
)
def test_each_demand_on_the_schedule_of_a_norm_can_fail(answer, expected):
    assert expected in verdict("project.schedule_rms_norm", answer, 0)


TWO_LAYERS = """
    @graph
    def main(x: f32[4, 8], up: f32[8, 32], down: f32[32, 8]):
        a = matmul(x, up)
        b = relu(a)
        c = matmul(b, down)
        d = tanh(c)
        return d
"""


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("abc", "passes"),
        # x, up, down and c cross either way: 2,304 bytes. a and b have 512 each.
        ("ac", "goal: This choice copies 3,328 bytes, but another copies only 2,304."),
        ("ab", "validity: c is a matmul"),
        ("abcd", "validity: d is computed by tanh"),
        ("abcx", "validity: No binding computes"),
    ],
)
def test_a_partition_is_legal_and_copies_the_least(names, expected):
    assert verdict("project.partition", lambda _: set(names), TWO_LAYERS).startswith(expected)


def outer_products(size, scope="sram"):
    [instruction] = tg.parse(f"""
        @kernel
        def outer8(a: f32[{size}], b: f32[{size}], c: Out[f32[{size}, {size}]]):
            for i in range({size}):
                for j in vectorized({size}):
                    c[i, j] += a[i] * b[j]
    """).kernels
    return lambda schedule: (
        schedule.cache_write("y", name="c", scope=scope)
        .compute_at("c", "i1")
        .split("i0", size)
        .split("i1", size)
        .reorder("i0_outer", "i1_outer", "k", "i0_inner", "i1_inner")
        .cache_read("x0", "k", layout=("i0_inner",), scope=scope)
        .cache_read("x1", "k", layout=("i1_inner",), scope=scope)
        .tensorize("i0_inner", instruction)
    )


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (lambda schedule: schedule, "outside any instruction"),
        (outer_products(8), "It loads 512 elements for 2,048 products. The limit is 128."),
        (outer_products(32), "no instruction like this"),
        (outer_products(8, scope="dram"), "no instruction like this"),
    ],
)
def test_a_schedule_may_use_only_the_chips_own_instruction(answer, expected):
    assert expected in verdict("project.save_traffic", answer, 0)
