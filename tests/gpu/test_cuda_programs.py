"""Operators and layers through the CUDA code generator, on the stand-in and on any real GPU."""

import random

import numpy as np
import pytest
from support.native import IS_FULL_RUN, assert_close, floats
from support.operator_cases import CASES, assert_same

import tensorglass as tg
from tensorglass.runtime.cuda.discovery import find_card

SLICE = CASES if IS_FULL_RUN else random.Random(1).sample(CASES, 25)


def on_cuda(module, *inputs):
    executable = tg.compile(module, find_card(tg.cuda()).target)
    result = tg.VirtualMachine(executable, tg.cuda())["main"](*inputs)
    return result if isinstance(result, np.ndarray) else result.get()


@pytest.mark.parametrize("case", SLICE, ids=str)
def test_operator_on_the_stand_in(stand_in, case):
    assert_same(on_cuda(case.module(), *case.arrays()), case.expected())


@pytest.mark.gpu
@pytest.mark.parametrize("case", CASES, ids=str)
def test_operator(hardware, case):
    assert_same(on_cuda(case.module(), *case.arrays()), case.expected())


@pytest.mark.parametrize(("dtype", "tolerance"), [("f32", 1e-5), ("f16", 2e-3)])
@pytest.mark.parametrize(("rows", "depth", "columns"), [(128, 64, 64), (37, 45, 29)])
def test_matmul(cupy, dtype, tolerance, rows, depth, columns):
    types = f"a: {dtype}[{rows}, {depth}], b: {dtype}[{depth}, {columns}]"
    module = tg.parse(f"@graph\ndef main({types}):\n    return matmul(a, b)")
    a, b = (
        floats(*shape).astype(f"float{dtype[1:]}") for shape in [(rows, depth), (depth, columns)]
    )
    assert_close(on_cuda(module, a, b).astype("f8"), a.astype("f8") @ b, tolerance)
