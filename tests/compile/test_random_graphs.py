"""Random graphs compile to code that agrees with the interpreter and with ONNX Runtime."""

from importlib import import_module

import pytest
from support import nvptx_on_host
from support.mistakes import plant
from support.native import IS_FULL_RUN, seeds, step_named
from support.random_graphs.comparison import assert_agrees, check_graph, failures_among
from support.random_graphs.generator import random_graph

import tensorglass as tg

BATCH = 10

# For each mistake: the build that shows it, its module and function, the right text and the wrong.
MISTAKES = {
    "merging calls that differ in an attribute": (
        "level 1",
        "passes.graph.eliminate_common_subexpr._key",
        "binding.attrs, ",
        "",
    ),
    "folding a batch norm without its mean": (
        "level 2",
        "passes.graph.fold_batch_norm.as_scale_and_shift",
        " - match[mean].data * factor",
        "",
    ),
    "reusing a buffer one step early": (
        "level 1",
        "passes.memory.demand.demand_of",
        "last.get(value, 0) + 1",
        "max(last.get(value, 0), position + 1)",
    ),
    "a maximum that drops NaN": (
        "level 0",
        "codegen.llvm.arithmetic._on_floats",
        'out.select(out.binary("fcmp uno", second, second), second, best)',
        "best",
    ),
    "comparing signed integers as unsigned": (
        "level 0",
        "codegen.llvm.arithmetic.operate",
        '"s" if is_signed(dtype) else "u"',
        '"u"',
    ),
    "keeping a GPU's vector test that differs among the lanes": (
        "gpusim",
        "passes.loops.vectorize_loops._same_in_all_lanes",
        " or not is_in_steps or not is_one_step",
        "",
    ),
}
if IS_FULL_RUN:  # It takes a couple of hundred graphs to meet two such transposes in a row.
    MISTAKES["composing transposes in the wrong order"] = (
        "level 1",
        "passes.graph.simplify_algebra.one_transpose",
        "match[inner][axis] for axis in match[outer]",
        "match[outer][axis] for axis in match[inner]",
    )


@pytest.fixture(scope="module", autouse=True)
def compiler_is_imported():
    """Or each child process would import it anew."""
    check_graph(0)


@seeds(quick=2, full=100)
def test_random_graphs(seed):
    failures = list(failures_among(range(seed * BATCH, (seed + 1) * BATCH)))
    assert not failures, failures[0]


@nvptx_on_host.needs_half_instructions
@seeds(quick=4, full=500)
def test_the_code_for_cuda_agrees_too(seed):
    graph = random_graph(2000 + seed)
    module = tg.from_onnx(graph.model)
    main = nvptx_on_host.compiled(module)
    for feed in graph.feeds:
        assert_agrees(main(**feed), tg.interpret(module, **feed), graph.tolerances)


@seeds(quick=15, full=300)
def test_no_default_schedule_gives_up(seed):
    trace = tg.trace(tg.from_onnx(random_graph(1000 + seed).model))
    remarks = step_named(trace, "ScheduleKernels").remarks
    assert not [remark for remark in remarks if "naive" in remark.message]


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_planted_mistake_is_caught(mistake, monkeypatch, tmp_path):
    build, path, right, wrong = MISTAKES[mistake]
    module, _, function = f"tensorglass.compiler.{path}".rpartition(".")
    with monkeypatch.context() as patch:
        patch.setenv("TENSORGLASS_CACHE", str(tmp_path))  # wrong kernels stay out of the real one
        plant(patch, import_module(module), function, right, wrong)
        failure = next(failures_among(range(400), [build]), None)
    assert failure
    assert not list(failures_among([failure.seed], [build]))
