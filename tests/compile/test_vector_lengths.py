"""A vectorized loop of any length runs as vectors whose lengths are powers of two."""

import re

import numpy as np
import pytest
from support.native import assert_close, floats, native

import tensorglass as tg

# A register tile with a mask, a variable of each lane's own, and a sum across the lanes.
TEXT = """
@kernel
def k(x: f32[5, n], y: Out[f32[n]], total: Out[f32[1]]):
    acc = alloc(f32[LANES])
    for lane in vectorized(LANES):
        acc[lane] = 0.0
    for row in range(5):
        for lane in vectorized(LANES):
            if lane < n:
                value = x[row, lane] * 2.0
                acc[lane] += value * value
    for lane in vectorized(LANES):
        if lane < n:
            y[lane] = acc[lane]
    total[0] = 0.0
    for lane in vectorized(LANES):
        total[0] += acc[lane]
"""


@pytest.mark.parametrize(("lanes", "parts"), [(3, {2}), (24, {16, 8}), (23, {16, 4, 2})])
def test_llvm_gets_only_lengths_that_it_keeps_in_registers(lanes, parts):
    module = tg.parse(TEXT.replace("LANES", str(lanes)))
    lengths = re.findall(r"<(\d+) x float>", tg.compile(module).source("llvm"))
    assert set(map(int, lengths)) == parts
    lowered = tg.lower(module)
    assert tg.structural_equal(tg.parse(str(lowered)), lowered)
    run = native(module)
    for columns in (1, lanes - 1, lanes):
        x = floats(5, columns)
        expected = np.square(x * 2).sum(axis=0)
        assert_close(run(x), (expected, expected.sum(keepdims=True)))
