"""Whatever a run allocates beside its pools and its results, the user has been told of."""

import numpy as np
import pytest
from support.native import floats
from support.pools import CHAIN, external

import tensorglass as tg

OUTSIDE = "needs memory outside its pools"
HEAP = """
@kernel
def reverse(x: f32[n], y: Out[f32[n]]):
    copy = alloc(f32[n])
    for i in range(n):
        copy[i] = x[i]
    for i in range(n):
        y[i] = copy[n - 1 - i]

@graph
def main(x: f32[n]):
    return reverse(x)
"""


def program(*lines):
    return tg.parse("\n    ".join(["@graph\ndef main(x: f32[4, 64], p: bool):", *lines]))


def allocations_of_a_run(executable):
    vm = tg.VirtualMachine(executable, memory_cfg="naive", pools=executable.allocate_pools())
    vm["main"](floats(4, 64), True)
    return vm.allocator(tg.cpu()).counters.misses


@pytest.mark.parametrize(
    ("lines", "told"),
    [
        (["return softmax(softmax(x)) if p else x"], "1,024 bytes for each call of main_then"),
        (["a = softmax(x)", "return softmax(a) if p else a"], "a in main, because a branch"),
        (["a = softmax(x) if p else x", "return softmax(a)"], "a in main, because the branch"),
    ],
)
def test_what_a_branch_allocates_is_named(lines, told, capsys):
    executable = tg.compile(program(*lines), pools=external())
    assert allocations_of_a_run(executable) == 2  # that, and the result
    warning = capsys.readouterr().err
    assert OUTSIDE in warning and told in warning


@pytest.mark.parametrize(
    "lines",
    [
        ["return softmax(x) if p else x"],
        ["a = softmax(softmax(x))", "return ((reshape(a, (256,)),),)"],
    ],
)
def test_results_are_no_cause_for_a_warning(lines, capsys):
    executable = tg.compile(program(*lines), pools=external())
    assert allocations_of_a_run(executable) == 1
    assert capsys.readouterr().err == ""


def test_the_report_lists_a_tensor_that_an_arm_may_return():
    report = tg.trace(program("a = softmax(x)", "return softmax(a) if p else a")).memory
    assert [each.name for each in report["main"].unplanned] == ["a"]


@pytest.mark.parametrize(
    ("pools", "is_warned"),
    [
        (None, False),
        ([tg.PoolInfo("sram", size_cap=4096)], True),
        ([tg.PoolInfo("sram", size_cap=4096), tg.PoolInfo("dram")], False),
    ],
)
def test_only_limited_pools_lead_to_a_warning(pools, is_warned, capsys):
    tg.compile(tg.parse(CHAIN.replace("[4, 64]", "[n, 64]")), pools=pools)
    assert (OUTSIDE in capsys.readouterr().err) == is_warned


def test_a_kernels_heap_buffer_is_named_with_a_warm_cache_too(capsys):
    for _ in range(2):
        run = tg.VirtualMachine(tg.compile(tg.parse(HEAP), pools=[tg.PoolInfo("s", size_cap=64)]))
        assert "the buffer copy of reverse" in capsys.readouterr().err
        assert run["main"](np.float32([1, 2, 3])).tolist() == [3, 2, 1]
