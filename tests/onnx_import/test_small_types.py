"""Integers of 2 and 4 bits, and floats of 4 to 8, against ml_dtypes and ONNX Runtime."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from support.native import IS_FULL_RUN, assert_close, floats, native
from support.onnx_models import make_model, run_onnx_runtime, value_info

import tensorglass as tg
from tensorglass.compiler.frontends.onnx.small_types.formats import SMALL_TYPES

pytestmark = pytest.mark.filterwarnings("ignore:.*encountered in:RuntimeWarning")
NEWEST = onnx.defs.onnx_opset_version()
FLOATS = [n for n, small in SMALL_TYPES.items() if "float" in small.name and "m0" not in small.name]
# Where they overflow, these have a NaN, one NaN for both signs, an infinity, and nothing.
KINDS = ("FLOAT8E4M3FN", "FLOAT8E4M3FNUZ", "FLOAT8E5M2", "FLOAT4E2M1")
ONE_OF_EACH_KIND = list(map(TensorProto.DataType.Value, KINDS))


def run_node(op_type, *inputs, **attributes):
    node = helper.make_node(op_type, [f"x{n}" for n in range(len(inputs))], ["y"], **attributes)
    return tg.OnnxBackend.run_node(node, inputs)[0]


def values_ties_and_their_neighbours(dtype):
    values = np.arange(256, dtype=np.uint8).view(dtype).astype(np.float32)
    values = np.unique(np.abs(values[np.isfinite(values)]))
    beyond = values[-1] + (values[-1] - values[-2]) * np.float32([0.5, 1, 1e6])
    marks = np.concatenate([values, values[:-1] + np.diff(values) / 2, beyond, [np.inf]], dtype="f")
    return np.concatenate([marks, np.nextafter(marks, 0), np.nextafter(marks, np.inf)])


def assert_same_codes(actual, expected):
    assert actual.dtype == expected.dtype
    is_nan = np.isnan(expected.astype(np.float32))
    assert np.isnan(actual.astype(np.float32)[is_nan]).all()
    np.testing.assert_array_equal(actual.view(np.uint8)[~is_nan], expected.view(np.uint8)[~is_nan])


@pytest.mark.parametrize(
    "to", FLOATS if IS_FULL_RUN else ONE_OF_EACH_KIND, ids=TensorProto.DataType.Name
)
def test_every_value_and_every_tie_of_a_float(to):
    dtype = helper.tensor_dtype_to_np_dtype(to)
    sizes, largest = values_ties_and_their_neighbours(dtype), float(ml_dtypes.finfo(dtype).max)
    x = np.resize(np.concatenate([sizes, -sizes, np.float32([np.nan])]), 2000)
    assert_same_codes(run_node("Cast", x, to=to), x.clip(-largest, largest).astype(dtype))
    codes = run_node("Cast", x, to=to, saturate=0)
    assert_same_codes(codes, x.astype(dtype))
    assert_close(run_node("Cast", codes, to=TensorProto.FLOAT), codes.astype(np.float32), 0)


@pytest.mark.parametrize("round_mode", ["up", "down", "nearest"])
def test_powers_of_two(round_mode):
    x = values_ties_and_their_neighbours(ml_dtypes.float8_e8m0fnu)
    x = np.append(x[np.isfinite(x)], np.float32([0, np.nan]))
    actual = run_node("Cast", x, to=TensorProto.FLOAT8E8M0, round_mode=round_mode)
    assert_same_codes(actual, numpy_helper.to_float8e8m0(x, round_mode=round_mode))


def test_powers_of_two_out_of_range():
    x = np.float32([0, 1e-40, 1, 3e38, np.inf])
    for saturate, expected in enumerate([[255, 255, 127, 255, 255], [0, 0, 127, 254, 254]]):
        actual = run_node("Cast", x, to=TensorProto.FLOAT8E8M0, saturate=saturate)
        assert actual.view(np.uint8).tolist() == expected


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint2])
def test_integers_out_of_range(dtype):
    x, zero_point = np.arange(-20, 20, 0.5, dtype=np.float32), np.ones((), dtype)
    for source in (x, np.int64(x)):
        assert_same_codes(run_node("CastLike", source, zero_point), source.astype(dtype))
    limits = ml_dtypes.iinfo(dtype)
    expected = np.clip(np.rint(x / 2) + 1, limits.min, limits.max).astype(dtype)
    assert_same_codes(run_node("QuantizeLinear", x, np.float32(2), zero_point), expected)


def int4(*shape):
    return np.random.default_rng(shape).integers(-8, 8, shape).astype(ml_dtypes.int4)


@pytest.mark.parametrize("is_external", [False, True])
def test_a_file_with_weights_of_four_bits(tmp_path, is_external):
    nodes = [
        helper.make_node("DequantizeLinear", ["q", "scale", "zero"], ["w"], axis=0, block_size=16),
        helper.make_node("MatMul", ["x", "w"], ["y"]),
    ]
    constants = {"q": int4(48, 33), "scale": floats(3, 33), "zero": int4(3, 33)}
    model = make_model(nodes, [value_info("x", (2, 48))], constants=constants, opset=21)
    feed, path = {"x": floats(2, 48)}, tmp_path / "model.onnx"
    [expected] = run_onnx_runtime(model, feed)
    onnx.save(model, path, save_as_external_data=is_external, size_threshold=0)
    assert_close(native(tg.from_onnx(path))(**feed), expected)


def test_codes_keep_their_type_when_they_are_moved():
    nodes = [
        helper.make_node("Cast", ["rows"], ["y"], to=TensorProto.FLOAT),
        helper.make_node("Gather", ["table", "at"], ["rows"]),
    ]
    feed = {"at": np.int64([4, 0, -1])}
    infos, constants = [value_info("at", (3,), np.int64)], {"table": int4(5, 3)}
    actual = native(tg.from_onnx(make_model(nodes, infos, constants=constants, opset=NEWEST)))
    assert_close(actual(**feed), constants["table"].astype(np.float32)[feed["at"]], 0)


def choice(read):
    nodes = [helper.make_node("Cast", [read], ["z"], to=TensorProto.FLOAT)]
    weights = [numpy_helper.from_array(int4(1), "own")] if read == "own" else []
    arm = helper.make_graph(nodes, "arm", [], [value_info("z", (1,))], weights)
    return helper.make_node("If", ["flag"], ["y"], then_branch=arm, else_branch=arm)


@pytest.mark.parametrize(
    ("node", "words"),
    [
        (choice("x"), "A subgraph of If has the element type int4"),
        (choice("own"), "A subgraph of If has the element type int4"),
        (helper.make_node("Relu", ["x"], ["y"]), "Relu has the element type int4"),
        (helper.make_node("Gather", ["byte", "x"], ["y"]), "Gather has the element type int4"),
        (helper.make_node("DequantizeLinear", ["x", "scale", "byte"], ["y"]), "zero point"),
        (helper.make_node("DequantizeLinear", ["byte", "scale", "x"], ["y"]), "zero point"),
    ],
)
def test_no_operator_takes_codes_for_numbers(node, words):
    constants = {"x": int4(1), "scale": np.float32([1]), "byte": np.uint8([1])}
    constants["flag"] = np.array(True)
    with pytest.raises(tg.DiagnosticError, match=words) as caught:
        tg.from_onnx(make_model([node], [], constants=constants, opset=NEWEST))
    assert caught.value.span.node == f"{node.op_type}_0"


@pytest.mark.parametrize(
    "data", [{"raw_data": b"a"}, {"raw_data": b"abcd"}, {"int32_data": [1]}, {}]
)
def test_damaged_weights_are_refused(data):
    model = make_model([helper.make_node("Identity", ["x"], ["y"])], [], opset=NEWEST)
    model.graph.initializer.add(name="x", dims=[5], data_type=TensorProto.INT4, **data)
    with pytest.raises(tg.Error, match=r"does not fit its type, int4\[5\]"):
        tg.from_onnx(model)


def test_the_backend_checks_the_type_of_its_input():
    node = helper.make_node("Cast", ["x"], ["y"], to=TensorProto.FLOAT)
    model = make_model([node], [value_info("x", (3,), ml_dtypes.int4)], opset=NEWEST)
    with pytest.raises(TypeError, match=r"astype\(ml_dtypes.int4\)"):
        tg.OnnxBackend.prepare(model).run([np.uint8([1, 2, 3])])
