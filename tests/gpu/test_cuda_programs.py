"""Operators, strategies and models, all the way through the CUDA code generator and runtime."""

import pytest
from support import gpu_cases, operator_cases
from support.native import IS_FULL_RUN, assert_close

import tensorglass as tg
from tensorglass.runtime.cuda.arrays import on_host
from tensorglass.runtime.cuda.discovery import find_card


def on_cuda(module):
    executable = tg.compile(module, find_card(tg.cuda()).target)
    run = tg.VirtualMachine(executable, tg.cuda())["main"]
    return lambda *inputs, **by_name: on_host(run(*inputs, **by_name))


@pytest.mark.gpu
@pytest.mark.parametrize("case", operator_cases.CASES, ids=str)
def test_operator(hardware, case):
    operator_cases.assert_same(on_cuda(case.module())(*case.arrays()), case.expected())


@pytest.mark.gpu
@gpu_cases.over(gpu_cases.CASES)
def test_strategy(hardware, strategy, expression, types, reference):
    run, arrays = on_cuda(gpu_cases.program(expression, types)), gpu_cases.arrays_of(types)
    gpu_cases.assert_agrees(run(*arrays), reference, arrays, types)


@pytest.mark.skipif(not IS_FULL_RUN, reason="runs every thread of a real model as a coroutine")
def test_minilm_matches_the_cpu_and_becomes_a_graph(stand_in):
    from real_models import fetch_minilm, minilm_inputs

    inputs = minilm_inputs(1, 8)
    module = tg.from_onnx(fetch_minilm(), shapes={k: v.shape for k, v in inputs.items()})
    run, expected = on_cuda(module), tg.VirtualMachine(tg.compile(module))["main"](**inputs)
    for _ in range(2):
        assert_close(run(**inputs), expected, tolerance=1e-4)
    assert stand_in.calls["graph launch"] == 1
