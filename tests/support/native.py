"""Compiling and running in one call, and comparing what comes out."""

import os

import numpy as np
import pytest

import tensorglass as tg
from tensorglass.compiler.driver.pipeline import Pipeline, lowering_passes
from tensorglass.compiler.passes.infrastructure.sequential import plan_passes
from tensorglass.runtime.core.processor import why_host_cannot_run

IS_FULL_RUN = os.environ.get("TENSORGLASS_TEST_FULL") == "1"

# Vectors of 16, 8 and 4 lanes, with and without masks and fused multiply-adds.
_NAMES = ["cpu", "cpu -arch=x86-64-v3", "cpu -arch=x86-64"]
if tg.Target("cpu").lanes("f32") == 8 and not IS_FULL_RUN:
    _NAMES.remove("cpu -arch=x86-64-v3")  # This host is such a processor itself.
TARGETS = [
    pytest.param(name, marks=pytest.mark.skipif(reason is not None, reason=str(reason)))
    for name in _NAMES
    for reason in [why_host_cannot_run(tg.Target(name).processor)]
]


def seeds(quick, full):
    return pytest.mark.parametrize("seed", range(full if IS_FULL_RUN else quick))


def native(program, target="cpu", threads=2, **context):
    """The compiled "main" of a module, a function or some text. Every pass is verified."""
    program = tg.parse(program) if isinstance(program, str) else program
    config = {"verify_each": True, **context.pop("config", {})}
    with tg.PassContext(config=config, **context):
        executable = tg.compile(program, target)
    return tg.VirtualMachine(executable, tg.cpu(), threads=threads)["main"]


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def assert_close(actual, expected, tolerance=1e-5, at_least=1e-30):
    """Floats agree to a share of the largest value, or of `at_least`. The rest agree exactly."""
    if isinstance(expected, tuple):
        assert isinstance(actual, tuple)
        for got, wanted in zip(actual, expected, strict=True):
            assert_close(got, wanted, tolerance, at_least)
        return
    assert actual.shape == expected.shape
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected, strict=True)
        return
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=at_least)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * largest)


def step_named(trace, name):
    return next(step for step in trace.steps if step.name == name)


def after_pass(module, name):
    """The module as that pass of the pipeline leaves it, without the slow passes that follow."""
    plan = plan_passes(lowering_passes("cpu"), tg.PassContext.current())
    end = 1 + [each.info.name for each in plan].index(name)
    return Pipeline(plan[:end])(module)
