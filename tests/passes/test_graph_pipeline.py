"""The graph passes together: on random programs, on deep ones, and on later stages."""

import os
import random

import pytest
from support.check_pass import assert_same_results, check_pass, main, parse, random_weights

import tensorglass as tg
from tensorglass.compiler.driver.pipeline import GRAPH_PASSES

PIPELINE = tg.passes.Sequential(GRAPH_PASSES)
IMAGE = "v0: f32[n, 4, 4, 4]"

# Each keeps the shape. Equal sizes let a confusion of axes pass the type check and fail the test.
STEPS = [
    'conv({0}, const("w{2}"), padding=1)',
    'multiply(conv({0}, const("w{2}"), padding=1), 0.03)',
    'matmul({0}, const("dense"))',
    'batch_norm({0}, const("c"), const("c"), const("c"), const("c"))',
    'add({0}, const("channel"))',
    'subtract({0}, const("c"))',
    'divide({0}, sqrt(const("channel")))',
    "add({0}, {1})",
    "multiply({0}, sigmoid(mean({1}, axes=(2, 3), keepdims=True)))",
    "add({0}, reshape(sum({1}, axes=2), shape=(n, 1, 4, 4)))",
    "power(tanh({0}), 2.0)",
    "multiply(relu({0}), 1.0)",
    "transpose({0}, axes=(0, 2, 3, 1))",
    "transpose({0}, axes=(0, 3, 1, 2))",
    "reshape(reshape({0}, shape=(n, 64)), shape=(n, 4, 4, 4))",
    "average_pool({0}, window=3, strides=1, padding=1)",
    "max_pool(concat({0}, {1}, axis=2), window=(2, 1))",
    'add({0}, cast(gather(shape_of({1}), i64(0)), dtype="f32"))',
]


@pytest.mark.parametrize("seed", range(500 if os.environ.get("TENSORGLASS_TEST_FULL") else 25))
def test_random_programs_keep_their_results(seed):
    rng = random.Random(seed)
    lines = []
    for i in range(12):
        call = rng.choice(STEPS[:1] * 3 + STEPS).format(f"v{i}", f"v{rng.randint(0, i)}", i)
        lines.append(f"v{i + 1} = {call}")
    filters = {f"w{i}": (4, 4, 3, 3) for i in range(12)}
    weights = random_weights(dense=(4, 4), c=(4,), channel=(4, 1, 1), **filters)
    weights |= {name: weights[name] / 36 for name in filters}
    module = parse(main(IMAGE, f"{';'.join(lines)}; return v12, v{rng.randrange(12)}"), weights)
    with tg.PassContext(config={"verify_each": True}):
        result = PIPELINE(module)
        assert_same_results(module, result)
        assert_same_results(module, PIPELINE(result))
    assert all(binding.origins and binding.op.compute for binding in result["main"].bindings)
    one_by_one = module
    for each in GRAPH_PASSES:
        one_by_one = each(one_by_one)
    assert str(one_by_one) == str(result)


@pytest.mark.parametrize("level", range(3))
def test_levels(level):
    with tg.PassContext(opt_level=level), tg.passes.record_passes() as records:
        result = PIPELINE(parse(main("x: f32[4]", "return gelu(x)")))
    names = {record.name for record in records}
    assert "Decompose" in names
    assert ("FoldConstant" in names, "ConvertLayout" in names) == (level >= 1, level >= 2)
    assert "gelu(" not in str(result)


def test_a_deep_chain_collapses_and_keeps_every_origin():
    depth = 3000
    steps = ["reshape({}, shape=(4, 2))", "multiply({}, 1.0)", "reshape({}, shape=(8,))"]
    lines = [f"v{i + 1} = {steps[i % 3].format(f'v{i}')}" for i in range(depth)]
    result = PIPELINE(parse(main("v0: f32[2, 4]", f"{';'.join(lines)}; return v{depth}")))
    [binding] = result["main"].bindings
    assert len(binding.origins) == depth


LATE = """
    @kernel
    def copy(x: f32[4], y: Out[f32[4]]):
        for i in range(4):
            y[i] = x[i]

    @graph(fused=True)
    def group(x: f32[4]):
        return multiply(add(exp(x), exp(x)), add(0.5, 0.5))

    @graph
    def main(x: f32[4]):
        a: f32[4] @ workspace(0) = copy(x)
        b: f32[4] @ workspace(64) = copy(a)
        c: f32[4] @ workspace(0) = group(b)
        d: f32[4] @ workspace(64) = copy(x)
        return add(c, d)
"""


@pytest.mark.parametrize("pass_", dict.fromkeys(GRAPH_PASSES), ids=lambda each: each.info.name)
def test_fused_groups_and_planned_memory_are_left_alone(pass_):
    check_pass(pass_, LATE)
