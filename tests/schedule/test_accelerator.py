"""The example accelerator's schedule, on the kernels that the pipeline makes."""

import numpy as np
import pytest
from support.native import TARGETS, assert_close, floats, native, step_named

import tensorglass as tg
from tensorglass.workbench import accelerator
from tensorglass.workbench.session.kernel_code import kernel_code
from tensorglass.workbench.session.session import session_of
from tensorglass.workbench.views.registry import find_view


@tg.passes.kernel_pass
def Offload(kernel):
    schedule = accelerator.schedule(kernel)
    assert schedule is not None
    assert tg.Schedule(kernel).replay(schedule.steps).kernel == schedule.kernel
    assert str(schedule.kernel).count('tensorized(16, "tile_mma")') == 1
    return schedule.kernel


OFFLOADING = {
    "disabled": ["PackWeights"],
    "config": {"add_graph_pass": [("LowerOperators", Offload)]},
}


def program(a, b, result="a @ b", dtype="f32"):
    return tg.parse(f"@graph\ndef main(a: {dtype}[{a}], b: {dtype}[{b}]):\n    return {result}")


def naive_kernel(module):
    [kernel] = step_named(tg.trace(module), "LowerOperators").after.kernels
    return kernel


@pytest.mark.parametrize(
    "a, b",
    [
        ((32, 16), (16, 48)),
        ((17, 35), (35, 5)),
        ((1, 20), (20, 33)),
        ((20,), (20, 3)),
        ((18, 20), (20, 1)),
        ((2, 1, 5, 18), (3, 18, 17)),
        ((3, 1, 7), (3, 7, 20)),
    ],
)
def test_products_of_every_shape(a, b):
    module = program(*(", ".join(map(str, shape)) for shape in (a, b)))
    a, b = floats(*a), floats(*b, seed=1)
    assert_close(native(module, **OFFLOADING)(a, b), a @ b)


@pytest.mark.parametrize(
    "a, b, text, reference",
    [
        ((19, 21), (19,), "relu(a @ transpose(a) + b)", lambda a, b: np.maximum(a @ a.T + b, 0)),
        ((21, 19), (5, 21), "transpose(a) @ transpose(b)", lambda a, b: a.T @ b.T),
        (
            (3, 18, 7),
            (21, 5),
            "reshape(transpose(a, (1, 0, 2)), (18, 21)) @ b",
            lambda a, b: a.transpose(1, 0, 2).reshape(18, 21) @ b,
        ),
    ],
)
def test_fused_operands_and_epilogues(a, b, text, reference):
    module = program(*(", ".join(map(str, shape)) for shape in (a, b)), text)
    a, b = floats(*a), floats(*b)
    assert_close(native(module, **OFFLOADING)(a, b), reference(a, b))


@pytest.mark.parametrize("target", TARGETS)
def test_symbolic_sizes(target):
    run = native(program("batch, m, k", "k, n"), target, **OFFLOADING)
    for m, k, n in [(1, 1, 1), (16, 32, 16), (33, 17, 47), (3, 0, 2), (0, 4, 4)]:
        a, b = floats(2, m, k), floats(k, n)
        assert_close(run(a, b), a @ b)


def test_a_neighbours_nan_does_not_leak_into_a_ragged_tile():
    """The heads lie side by side, so a tile of one head overlaps the next."""
    heads = "transpose(reshape({}, (6, 3, 5)), {})"
    text = f"{heads.format('a', (1, 0, 2))} @ {heads.format('b', (1, 2, 0))}"
    a, b = floats(6, 15), floats(6, 15, seed=1)
    a[:, 5:10], b[:, 5:10] = np.nan, np.inf
    expected = np.einsum("ihk,jhk->hij", a.reshape(6, 3, 5), b.reshape(6, 3, 5))
    assert np.isfinite(expected[[0, 2]]).all()
    assert_close(native(program("6, 15", "6, 15", text), **OFFLOADING)(a, b), expected)


@pytest.mark.parametrize(
    "module",
    [
        program("4, 4", "4, 4", "a + b"),
        program("4, 4", "4, 4", "softmax(a)"),
        program("4, 4", "4, 4", "sum(a * b, axes=1)"),
        program("4, 4", "4, 4", dtype="f64"),
        program("4, 4", "4, 4", dtype="i32"),
        program("4, 0", "0, 4"),
        program("4, 1", "1, 4"),
        program("1, 2, 6, 6", "3, 2, 3, 3", "conv(a, b)"),
    ],
)
def test_other_kernels_are_declined(module):
    kernels = step_named(tg.trace(module), "LowerOperators").after.kernels
    assert kernels
    assert [accelerator.schedule(kernel) for kernel in kernels] == [None] * len(kernels)


@pytest.mark.parametrize("rows", [18, "n"])
def test_every_stage_reads_back_and_computes_the_same(rows):
    with tg.PassContext(**OFFLOADING):
        trace = tg.trace(program(f"{rows}, 20", "20, 5", "relu(a @ b)"))
    a, b = floats(18, 20), floats(20, 5)
    stages = [step.after for step in trace.steps if step.after is not step.before]
    assert 'tensorized(16, "tile_mma")' in str(stages[-1])
    for stage in stages:
        again = tg.parse(str(stage))
        assert tg.structural_equal(again, stage)
        assert str(again) == str(stage)
        assert_close(tg.interpret(again, a, b), np.maximum(a @ b, 0))


def test_the_views_show_the_instruction():
    kernel = accelerator.schedule(naive_kernel(program("18, 20", "20, 5"))).kernel
    session = session_of(tg.trace(kernel, "cpu -arch=x86-64-v3"))
    name = session.trace(0).steps[-1].after.kernels[0].name
    where = {"branch": 0, "kernel": name}
    for column in ("scheduled", "final", "llvm", "asm"):
        question = {**where, "architecture": "", "column": column}
        listing = find_view("loops").ask(session, "listing", question)
        assert any("tile_mma" in markup for markup, *_ in listing["lines"])
    assembly = [line.text.split() for line in kernel_code(session, 0, name).assembly]
    assert ["callq", "tile_mma_instruction"] in assembly

    playground = find_view("playground")
    switches = ["accumulate", "vectorize", "unroll", "parallel"]
    settings = {"tiles": {"depth": 4, "step": 2}, "switches": switches}
    answer = playground.ask(session, "arrange", {**where, "settings": settings})
    assert "already tensorized" in answer["refusals"]["tiles"]
    assert 'tensorized(16, "tile_mma")' in answer["result"]["text"]
