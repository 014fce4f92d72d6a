"""Operators and whole models on the simulator, with the schedules that a GPU would get."""

import random

import pytest
from real_models import MODELS
from support.native import IS_FULL_RUN, assert_close
from support.operator_cases import CASES, assert_same

import tensorglass as tg


@pytest.mark.parametrize(
    "case", CASES if IS_FULL_RUN else random.Random(0).sample(CASES, 40), ids=str
)
def test_operator(case):
    trace = tg.trace(case.module(), "gpusim")
    vm = tg.VirtualMachine(trace.executable, tg.gpusim())
    assert_same(vm["main"](*case.arrays()), case.expected())
    report = tg.check_gpu(trace, *case.arrays())
    assert report.faults == []
    assert_same(report.result, case.expected())


# The benchmark's test runs a small ResNet on the simulator.
@pytest.mark.parametrize("name", ["minilm", "resnet"] if IS_FULL_RUN else ["minilm"])
def test_model_matches_the_cpu(name):
    inputs = MODELS[name].make_inputs()
    module = tg.from_onnx(MODELS[name].fetch(), shapes={k: v.shape for k, v in inputs.items()})
    expected = tg.VirtualMachine(tg.compile(module), tg.cpu())["main"](**inputs)
    vm = tg.VirtualMachine(tg.compile(module, "gpusim"), tg.gpusim())
    assert_close(vm["main"](**inputs), expected, tolerance=1e-4)
    if IS_FULL_RUN:
        assert tg.check_gpu(module, blocks=2, **inputs).faults == []
