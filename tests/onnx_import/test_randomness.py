"""The random operators. No other runtime draws the same numbers, so the laws are the reference."""

import math

import numpy as np
import pytest
from onnx import TensorProto
from onnx.helper import make_node
from support.onnx_models import make_model, value_info

import tensorglass as tg

COUNT = 20_000
# Kolmogorov and Smirnov's bound, which a true sample passes 999 times in 1000.
LARGEST_GAP = 1.95 / math.sqrt(COUNT)


def machine(module):
    return tg.VirtualMachine(tg.compile(module), tg.cpu())["main"]


def imported(op_type, x=None, **attributes):
    inputs = [] if x is None else [value_info("x", ("n", *x.shape[1:]), x.dtype)]
    node = make_node(op_type, [info.name for info in inputs], ["y"], **attributes)
    return tg.from_onnx(make_model([node], inputs))


def assert_uniform(sample):
    assert np.abs(np.sort(sample.ravel()) - np.linspace(0, 1, COUNT)).max() < LARGEST_GAP
    neighbours = np.corrcoef(sample.ravel()[1:], sample.ravel()[:-1])[0, 1]
    assert abs(neighbours) < 4 / math.sqrt(COUNT)


@pytest.mark.parametrize(("code", "dtype"), [(TensorProto.FLOAT, "f4"), (TensorProto.DOUBLE, "f8")])
def test_uniform(code, dtype):
    sample = machine(
        imported("RandomUniform", shape=[4, COUNT // 4], low=-1.0, high=3.0, dtype=code)
    )()
    assert (sample.shape, sample.dtype) == ((4, COUNT // 4), dtype)
    assert_uniform((sample + 1) / 4)


def test_normal():
    x = np.zeros(COUNT, "f")
    sample = machine(imported("RandomNormalLike", x, mean=5.0, scale=2.0))(x)
    assert_uniform(np.array([1 + math.erf((each - 5) / math.sqrt(8)) for each in sample]) / 2)


def test_bernoulli():
    chances = np.tile(np.float32([0, 0.1, 0.6, 1]), (COUNT, 1))
    hits = machine(imported("Bernoulli", chances, dtype=TensorProto.BOOL))(chances)
    np.testing.assert_allclose(hits.mean(0), chances[0], rtol=0.06)


def test_multinomial():
    logits = np.float32([[0, -np.inf, 1, 0.5], [9, 9, 9, -np.inf]])
    classes = machine(imported("Multinomial", logits, sample_size=COUNT))(logits)
    shares = [np.bincount(row, minlength=4) / COUNT for row in classes]
    np.testing.assert_allclose(shares, np.exp(logits) / np.exp(logits).sum(1)[:, None], rtol=0.05)


def test_each_call_draws_anew_and_each_machine_starts_over():
    module = imported("RandomUniform", shape=[8], seed=1.0)
    main = machine(module)
    draws = [main().tolist() for _ in range(4)]  # later calls of a plain function are replayed
    assert len({number for draw in draws for number in draw}) == 32
    assert machine(module)().tolist() == tg.interpret(module).tolist() == draws[0]
    assert tg.interpret(imported("RandomUniform", shape=[8], seed=2.0)).tolist() != draws[0]
    assert tg.structural_equal(tg.parse(str(module), module.constants), module)


def test_equal_nodes_draw_different_numbers():
    nodes = [make_node("RandomUniform", [], [name], shape=[8]) for name in "yz"]
    first, second = machine(tg.from_onnx(make_model(nodes, [], ["y", "z"])))()
    assert not np.isin(first, second).any()
