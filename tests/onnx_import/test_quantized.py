"""Quantised operators and models. Integer results must agree exactly."""

import re

import numpy as np
import onnx
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator
from onnxruntime import quantization
from support.native import assert_close, floats, native, step_named
from support.onnx_models import make_model, run_onnx_runtime, value_info

import tensorglass as tg

f32, i8, u8 = np.float32, np.int8, np.uint8


def integers(dtype, *shape, seed=0):
    """Half of them are at the limits."""
    rng, limits = np.random.default_rng([seed, *shape]), np.iinfo(dtype)
    inside = rng.integers(limits.min, limits.max, shape)
    ends = rng.choice([limits.min, limits.max], shape)
    return np.where(rng.random(shape) < 0.5, ends, inside).astype(dtype)


def scales(*shape):
    return np.asarray(0.01 + np.abs(floats(*shape)) / 20, f32)


def one_node(op_type, x, *others, outputs=1, constant=True, **attributes):
    """A model and its feed. With `constant`, all inputs but the first are initializers."""
    named = {f"x{n}": np.asarray(each) for n, each in enumerate([x, *others]) if each is not None}
    reads = [f"x{n}" if f"x{n}" in named else "" for n in range(1 + len(others))]
    feed = {"x0": named.pop("x0")} | ({} if constant else named)
    results = [f"y{n}" for n in range(outputs)]
    node = helper.make_node(op_type, reads, results, name="the node", **attributes)
    infos = [value_info(name, each.shape, each.dtype) for name, each in feed.items()]
    return make_model([node], infos, results, named if constant else {}, opset=21), feed


def check(model, feed, expected=None):
    expected = run_onnx_runtime(model, feed) if expected is None else expected
    actual = native(tg.from_onnx(model))(**feed)
    for got, wanted in zip(actual if len(expected) > 1 else [actual], expected, strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


def check_by_the_standard(model, feed):
    """Without VNNI, ONNX Runtime lets sums of u8 times i8 saturate. ONNX's own code does not."""
    check(model, feed, ReferenceEvaluator(model).run(None, feed))


# The shape of the scales for a tensor of (5, 14, 3), and the attributes.
GRAINS = {
    "tensor": ((), {}),
    "axis": ((3,), {"axis": -1}),
    "blocks": ((5, 2, 3), {"block_size": 7}),
    "ragged blocks": ((3, 14, 3), {"axis": 0, "block_size": 2}),
}


@pytest.mark.parametrize(
    ("grain", "dtype"), [*zip(GRAINS, [u8, i8, np.uint16, np.int16], strict=True)]
)
def test_quantize_and_dequantize(grain, dtype):
    shape, attributes = GRAINS[grain]
    settings = scales(*shape), integers(dtype, *shape) // 2
    x = floats(5, 14, 3) * np.iinfo(dtype).max / 30
    check(*one_node("QuantizeLinear", x, *settings, **attributes))
    check(*one_node("DequantizeLinear", integers(dtype, 5, 14, 3), *settings, **attributes))


def test_quantize_rounds_ties_to_even_before_it_adds_the_zero_point():
    x = f32([0.5, 1.5, 2.5, -0.5, -1.5, 126.5, 1e30, -1e30, np.inf, -np.inf]) * 3
    expected = i8([1, 3, 3, 1, -1, 127, 127, -128, 127, -128])
    check(*one_node("QuantizeLinear", x, f32(3), i8(1)), [expected])


def test_weights_in_blocks_are_dequantised_when_compiling():
    nodes = [
        helper.make_node("DequantizeLinear", ["q", "scale"], ["w"], axis=0, block_size=16),
        helper.make_node("MatMul", ["x", "w"], ["y"]),
    ]
    constants = {"q": integers(i8, 64, 48), "scale": scales(4, 48)}
    model, x = (
        make_model(nodes, [value_info("x", (3, 64))], constants=constants, opset=21),
        floats(3, 64),
    )
    executable = tg.compile(tg.from_onnx(model))
    assert [each.dtype for each in executable.constants] == [f32]
    assert_close(tg.VirtualMachine(executable)["main"](x), *run_onnx_runtime(model, {"x": x}))


def test_dynamic_quantize_of_any_range():
    model, _ = one_node("DynamicQuantizeLinear", floats(7, 19), outputs=3)
    for seed in range(3):
        x = floats(7, 19, seed=seed)
        for each in (x, abs(x) + 1, -abs(x) - 1, x * 1e30, x * 1e-30, x * 0):
            check(model, {"x0": each})


@pytest.mark.parametrize("constant", [True, False])
@pytest.mark.parametrize(("left", "right"), [(u8, i8), (i8, u8)])
def test_matmul_integer(left, right, constant):
    a, b = integers(left, 2, 7, 301), integers(right, 301, 21)
    a_zero, b_zero = integers(left, 7), integers(right, 21)
    expected = (np.int32(a) - a_zero[:, None]) @ (np.int32(b) - b_zero)
    check(*one_node("MatMulInteger", a, b, a_zero, b_zero, constant=constant), [expected])


@pytest.mark.parametrize(
    ("filters", "attributes"),
    [
        ((9, 6, 3, 2), {"pads": [1, 0, 2, 1], "strides": [2, 1]}),
        ((6, 1, 3, 3), {"group": 6, "pads": [1, 1, 1, 1]}),
        ((4, 3, 2, 2), {"group": 2, "dilations": [2, 2]}),
    ],
)
def test_conv_integer(filters, attributes):
    x, w = integers(u8, 2, 6, 7, 9), integers(u8, *filters)
    check(*one_node("ConvInteger", x, w, u8(255), u8(3), **attributes))


def test_qlinear_matmul():
    a, b = integers(u8, 3, 5, 37), integers(u8, 37, 11)
    quantised = [a, f32(0.02), u8(120), b, scales(11), integers(u8, 11), f32(2.1), u8(99)]
    check(*one_node("QLinearMatMul", *quantised))


def test_qlinear_conv():
    x, w, bias = integers(i8, 1, 5, 8, 7), integers(i8, 11, 5, 3, 3), np.int32(floats(11) * 9999)
    quantised = [x, f32(0.02), i8(-9), w, scales(11), np.zeros(11, i8), f32(1.3), i8(5), bias]
    check_by_the_standard(*one_node("QLinearConv", *quantised, pads=[1, 1, 1, 1]))


X, BYTES = floats(4, 6), integers(u8, 4, 6)


@pytest.mark.parametrize(
    ("arguments", "attributes", "words"),
    [
        (("QuantizeLinear", X, scales(5)), {}, "cannot spread f32[5] along axis 1"),
        (("QuantizeLinear", X, scales(4, 2)), {"block_size": 2}, "in blocks of 2"),
        (("QuantizeLinear", X, scales(6)), {"block_size": -2}, "in blocks of -2"),
        (("QuantizeLinear", X, scales(6)), {"axis": 2}, "from -2 to 1"),
        (("DequantizeLinear", BYTES, f32(1), i8(0)), {}, "has the zero point i8"),
        (("DequantizeLinear", BYTES, scales(4, 2)), {"block_size": 2}, "in blocks of 2"),
        (("DequantizeLinear", X, f32(1)), {}, "elements='f32'"),
        (("MatMulInteger", BYTES, BYTES.T, u8([1, 2])), {}, "cannot spread u8[2]"),
    ],
)
def test_a_bad_node_is_refused(arguments, attributes, words):
    with pytest.raises(tg.DiagnosticError, match=re.escape(words)) as caught:
        tg.from_onnx(one_node(*arguments, **attributes)[0])
    assert caught.value.span.node == "the node"


@pytest.fixture
def network(tmp_path):
    nodes = [
        helper.make_node("Conv", ["x", "filters", "bias"], ["a"], pads=[1, 1, 1, 1]),
        helper.make_node("Relu", ["a"], ["b"]),
        helper.make_node("MaxPool", ["b"], ["c"], kernel_shape=[2, 2], strides=[2, 2]),
        helper.make_node("Flatten", ["c"], ["d"]),
        helper.make_node("MatMul", ["d", "w"], ["y"]),
    ]
    weights = {"filters": floats(10, 3, 3, 3) / 5, "bias": floats(10), "w": floats(160, 21) / 12}
    model = make_model(nodes, [value_info("x", ("n", 3, 9, 9))], constants=weights)
    model.graph.output[0].CopyFrom(value_info("y", ("n", 21)))
    onnx.save(model, tmp_path / "network.onnx")
    return tmp_path / "network.onnx"


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self.feeds = iter([{"x": floats(8, 3, 9, 9)}])

    def get_next(self):
        return next(self.feeds, None)


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_what_onnx_runtimes_quantiser_writes(network, form):
    path = network.with_name("quantised.onnx")
    unsigned = quantization.QuantType.QUInt8
    if form == "dynamic":
        quantization.quantize_dynamic(network, path, weight_type=unsigned)
    else:  # with weights of 7 bits, since with more ONNX Runtime's own sums may saturate
        options = {"per_channel": True, "reduce_range": True, "activation_type": unsigned}
        chosen = quantization.QuantFormat[form]
        quantization.quantize_static(network, path, Calibration(), chosen, **options)
    feed = {"x": floats(5, 3, 9, 9)}
    [expected], [unquantised] = (run_onnx_runtime(each, feed) for each in (path, network))
    trace = tg.trace(tg.from_onnx(path))
    for name in ("conv_interleaved", "matmul_interleaved"):
        assert name in str(step_named(trace, "InterleaveIntegers").after)
    actual = tg.VirtualMachine(trace.executable)["main"](**feed)
    # A sum of floats that rounds the other way moves a result by a whole step, but is rare.
    assert np.abs(actual - expected).mean() < np.abs(unquantised - expected).mean() / 20
