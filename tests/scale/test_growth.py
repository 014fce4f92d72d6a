"""No function of the compiler is called much more often than the graph's growth explains."""

import cProfile

import numpy as np
import pytest
from large_graphs import SHAPES
from support.native import IS_FULL_RUN, assert_close
from support.onnx_models import run_onnx_runtime
from support.oversized import read

import tensorglass as tg

FEW, MANY = 48, 192
QUICK = ["fan_out", "skips", "views", "onnx_branches", "functions", "branches", "placed"]


def count_calls(work):
    with cProfile.Profile() as profile:
        work()
    # The memory planner turns to NumPy only in large graphs, which is a switch and not growth.
    entries = (entry for entry in profile.getstats() if "numpy" not in str(entry.code))
    return {entry.code: entry.callcount for entry in entries}


def superlinear(work):
    """Four times the operators cost four times the calls, or sixteen times if it is quadratic."""
    work(MANY)  # fills the caches, so that making kernels is not counted
    few, many = count_calls(lambda: work(FEW)), count_calls(lambda: work(MANY))
    return [code for code, count in many.items() if count > 6 * few.get(code, 0) + 4 * MANY]


@pytest.mark.parametrize("name", SHAPES if IS_FULL_RUN else QUICK)
def test_calls_grow_with_the_operators(name):
    shape = SHAPES[name]
    programs = {operators: shape.build(operators) for operators in (FEW, MANY)}
    assert not superlinear(lambda size: tg.compile(read(programs[size]), pools=shape.pools))


def test_a_quadratic_pass_is_noticed():
    @tg.passes.graph_pass
    def Slow(function):
        assert all(function.producers() for _ in function.bindings)
        return function

    assert superlinear(lambda size: Slow(read(SHAPES["chain"].build(size))))


@pytest.mark.skipif(not IS_FULL_RUN, reason="only with TENSORGLASS_TEST_FULL=1")
@pytest.mark.parametrize("name", SHAPES)
def test_each_shape_gives_the_right_answer(name):
    program = SHAPES[name].build(MANY)
    module, random = read(program), np.random.default_rng(0)
    feed = {
        each.name: random.random([5 if not isinstance(n, int) else n for n in each.type.shape])
        for each in module["main"].params
    }
    for each in module["main"].params:
        feed[each.name] = np.asarray(feed[each.name], bool if each.type.rank == 0 else np.float32)
    executable = tg.compile(module, pools=SHAPES[name].pools)
    actual = tg.VirtualMachine(executable, executable.devices)["main"](**feed)
    if isinstance(program, str):
        expected = tg.interpret(module, **feed)
    else:
        expected = tuple(run_onnx_runtime(program, feed))
        actual = actual if isinstance(actual, tuple) else (actual,)
    assert_close(actual, expected, tolerance=1e-3)
