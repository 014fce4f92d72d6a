"""One node at a time, against ONNX Runtime: symbolic sizes, old opsets and other things that the
standard's node tests leave out.
"""

from dataclasses import dataclass

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from support.onnx_models import assert_agrees, make_model, value_info

import tensorglass as tg
from tensorglass.compiler.frontends.onnx.importer import OLDEST_OPSET
from tensorglass.compiler.frontends.onnx.registry import CONVERTERS, find_converter

SIZES = {"n": 5, "m": 7, "also_n": 5}


@dataclass
class Input:
    """An input of the graph. Any other argument of a `Sample` becomes an initializer."""

    shape: tuple
    dtype: type

    def array(self, generator):
        shape = [SIZES.get(size, size) for size in self.shape]
        if self.dtype is np.float32:
            return np.asarray(generator.standard_normal(shape) * 2, np.float32)
        return generator.integers(0 if self.dtype is bool else -9, 9, shape).astype(self.dtype)


def floats(*shape):
    return Input(shape, np.float32)


def ints(*shape):
    return Input(shape, np.int64)


class Sample:
    def __init__(self, op_type, *args, opset=18, outputs=1, **attributes):
        self.op_type, self.label = op_type, f"{op_type}-{opset}-{'-'.join(attributes)}"
        named = {f"x{position}": arg for position, arg in enumerate(args)}
        self.inputs = {name: arg for name, arg in named.items() if isinstance(arg, Input)}
        constants = {
            name: np.asarray(arg, np.float32 if isinstance(arg, float) else None)
            for name, arg in named.items()
            if arg is not None and name not in self.inputs
        }
        results = [f"y{position}" for position in range(outputs)]
        reads = ["" if arg is None else name for name, arg in named.items()]
        node = helper.make_node(op_type, reads, results, name="the node", **attributes)
        infos = [value_info(name, x.shape, x.dtype) for name, x in self.inputs.items()]
        self.model = make_model([node], infos, results, constants, opset)

    def __str__(self):
        return self.label


X, IMAGE = floats("n", 4, 3), floats(2, 4, 7, 8)
PER_CHANNEL = np.float32([0.5, 1, 2, 3])
FLAGS = (Input(("n", 1), bool), Input((4,), bool))
UNARY = "Abs Ceil Cos Elu Erf Exp Floor HardSigmoid HardSwish Identity IsNaN LeakyRelu Log Neg"
UNARY += " Reciprocal Relu Sigmoid Sin Softplus Sqrt Tanh Dropout Shape Size Transpose Flatten"
UNARY += " Mish Round Selu Sign Softsign IsInf LpNormalization ArgMax ArgMin"
BINARY = "Add Sub Mul Div Equal Less LessOrEqual Greater GreaterOrEqual Max Min Sum PRelu Mean"
REDUCE = "ReduceL1 ReduceL2 ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare"
SLIDING = [
    {"pads": [1, 0, 2, 1], "strides": [2, 1]},
    {"dilations": [2, 1]},
    {"auto_pad": "SAME_UPPER", "strides": [2, 3]},
    {"auto_pad": "SAME_LOWER"},
    {"auto_pad": "VALID", "strides": [2, 2]},
]
ROUNDING_UP = {"kernel_shape": [3, 2], "strides": [3, 2], "pads": [1, 1, 0, 1], "ceil_mode": 1}
ALIGNMENTS = ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
ROUNDINGS = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
MIRRORED = {"padding_mode": "reflection", "align_corners": 1}
BINS = {"output_height": 2, "output_width": 3, "sampling_ratio": 2, "spatial_scale": 0.9}
DEFORMED = {"group": 2, "offset_group": 2, "strides": [2, 1]}
DOUBLE = np.float32([1, 1, 2, 2])


def resized(alignment, **attributes):
    sizes = [2, 4, 1, 13]
    return Sample(
        "Resize", IMAGE, None, None, sizes, coordinate_transformation_mode=alignment, **attributes
    )


SAMPLES = [
    *(Sample(name, X) for name in UNARY.split()),
    *(Sample(name, X, floats(4, 1)) for name in BINARY.split()),
    *(Sample(name, *FLAGS) for name in ("And", "Or", "Xor")),
    *(Sample(name, X, [0, -1]) for name in REDUCE.split()),
    Sample("ReduceMean", X, opset=11, axes=[1], keepdims=0),
    Sample("ReduceSum", X, keepdims=0),
    Sample("ReduceSum", X, noop_with_empty_axes=1),
    Sample("Not", FLAGS[0]),
    Sample("Where", FLAGS[0], floats("also_n", 4), 1.5),
    Sample("Add", floats("n", 1), floats("also_n", "m")),
    Sample("Max", X, 0.5, floats(3)),
    Sample("Div", ints(9, 1), [4, -4]),
    Sample("Mod", ints(9, 1), [4, -4]),
    Sample("Mod", ints(9, 1), [4, -4], fmod=1),
    Sample("Pow", X, 3),
    Sample("Pow", ints(6), 2),
    Sample("Cast", X, to=TensorProto.INT32),
    Sample("CastLike", ints(3), 1.0),
    Sample("Clip", X, None, 0.5),
    Sample("Clip", X, opset=10, min=-1.0, max=0.5),
    Sample("Gelu", X, opset=20),
    Sample("Gelu", X, opset=20, approximate="tanh"),
    Sample("Swish", X, opset=24, alpha=0.5),
    Sample("Dropout", X, 0.5, False),
    Sample("Constant", value_floats=[1.5, 2.0]),
    Sample("Constant", value_int=3),
    Sample("Constant", value=numpy_helper.from_array(np.int8([[1, 2]]))),
    Sample("ConstantOfShape", [2, 3], value=numpy_helper.from_array(np.int32([7]))),
    Sample("ConstantOfShape", [2, 0]),
    Sample("Range", 9, -2, -3),
    Sample("Range", 4, 1, 1),
    Sample("Range", 0.5, 2.0, 0.4),
    Sample("Shape", X, start=-2),
    Sample("Reshape", X, [0, -1, 2]),
    Sample("Reshape", floats("n", "m", 2), [-1, 5]),
    Sample("Reshape", floats(0, 3), [3, 0], allowzero=1),
    Sample("Flatten", X, axis=-1),
    Sample("Squeeze", floats(1, 3, 1)),
    Sample("Squeeze", floats("n", 1), opset=11, axes=[-1]),
    Sample("Unsqueeze", X, [-1, 0]),
    Sample("Transpose", X, perm=[1, 2, 0]),
    Sample("Expand", floats("n", 1), [2, 1, 3]),
    Sample("Expand", floats(2, "n", 1), [5, 3]),
    Sample("Tile", X, [2, 1, 3]),
    Sample("Slice", X, [1, -1], [2**63 - 1, -(2**63)], [0, -1], [2, -1]),
    Sample("Slice", X, [-99], [-99], [0], [-1]),
    Sample("Slice", X, opset=9, starts=[1, 0], ends=[-1, 2]),
    Sample("Split", X, [1, 3], outputs=2, axis=1),
    Sample("Split", X, outputs=2, num_outputs=2),
    Sample("Split", X, opset=11, outputs=3, axis=-1),
    Sample("Concat", floats("n", 2), floats("also_n", "m"), axis=-1),
    Sample("Pad", X, [1, -1, -2, 2], 1.5, [0, 1]),
    Sample("Pad", X, opset=10, pads=[1, 0, 0, 0, 0, 2], value=2.0),
    Sample("Gather", X, [[0, -1]], axis=1),
    Sample("GatherElements", floats("n", 3), [[0, -1], [2, 1]], axis=1),
    Sample("GatherND", X, [[[4, -1]], [[0, 2]]]),
    Sample("CumSum", ints(2, "n"), 1),
    Sample("CumSum", X, 0, exclusive=1, reverse=1),
    *(Sample(name, X, opset=opset) for name in ("Softmax", "LogSoftmax") for opset in (11, 13)),
    Sample("MatMul", floats("n", 2, "n"), floats("also_n", 5, 3)),
    Sample(
        "Gemm", floats(3, "n"), floats(4, 3), floats(4), transA=1, transB=1, alpha=2.0, beta=0.5
    ),
    Sample("Gemm", floats("n", 3), floats(3, 4)),
    Sample("BatchNormalization", X, *[PER_CHANNEL] * 4, epsilon=0.1),
    Sample("InstanceNormalization", IMAGE, PER_CHANNEL, PER_CHANNEL),
    Sample("LayerNormalization", X, floats(3)),
    Sample("LayerNormalization", X, floats(4, 3), floats(4, 3), axis=1, epsilon=0.1),
    Sample("GlobalAveragePool", floats(1, 2, "n", "m")),
    Sample("GlobalMaxPool", IMAGE),
    Sample("Conv", floats(1, "n", "m"), floats(4, 5, 2), PER_CHANNEL, auto_pad="SAME_UPPER"),
    *(Sample("Conv", IMAGE, floats(6, 2, 3, 2), group=2, **each) for each in SLIDING),
    *(Sample("MaxPool", IMAGE, kernel_shape=[3, 3], **each) for each in SLIDING),
    *(Sample("AveragePool", IMAGE, opset=19, kernel_shape=[3, 3], **each) for each in SLIDING),
    Sample("MaxPool", floats(1, 2, "n", "m"), **ROUNDING_UP),
    Sample("Round", np.float32([-2.5, -1.5, -0.5, 0.5, 1.5, 2.5, 0.49999997, 2**23 + 1, np.inf])),
    Sample("Sign", ints(9)),
    Sample("AveragePool", IMAGE, kernel_shape=[9999, 5], strides=[9999, 5], ceil_mode=1),
    Sample("IsInf", np.float32([np.inf, -np.inf, np.nan, 1]), detect_positive=0),
    Sample("ReduceLogSum", X, [1]),
    Sample("ArgMax", ints(20, "n"), select_last_index=1, keepdims=0),
    Sample("ArgMin", ints("n", 20), axis=-1),
    Sample("Trilu", floats(2, "n", 4)),
    Sample("Trilu", ints(4, "m"), -1, upper=0),
    *(Sample("Pad", X, [2, 3, 0, 4, 0, 2], opset=19, mode=m) for m in ("edge", "reflect", "wrap")),
    Sample("GroupNormalization", IMAGE, PER_CHANNEL, PER_CHANNEL, opset=21, num_groups=2),
    Sample("RMSNormalization", X, floats(4, 3), opset=23, axis=1, epsilon=0.1),
    Sample("LpNormalization", X, axis=1, p=1),
    Sample("LRN", IMAGE, size=3, alpha=0.5),
    *(Sample("DepthToSpace", floats(1, 8, "n", 3), blocksize=2, mode=m) for m in ("DCR", "CRD")),
    Sample("SpaceToDepth", floats("n", 2, 6, 9), blocksize=3),
    *(resized(each, mode=mode) for each in ALIGNMENTS for mode in ("nearest", "linear", "cubic")),
    *(Sample("Resize", IMAGE, None, DOUBLE**-1, nearest_mode=each) for each in ROUNDINGS),
    Sample("Resize", IMAGE, None, np.float32([1.7, 0.6]), axes=[3, 2], mode="linear"),
    Sample("Resize", floats(1, 2, "n", "m"), None, np.float32([1, 1, 1.5, 2]), mode="linear"),
    Sample("Resize", floats(1, 2, "n", "m"), None, None, [1, 2, 9, 4], mode="cubic"),
    Sample("Resize", IMAGE, DOUBLE, opset=10, mode="linear"),
    Sample("Upsample", IMAGE, DOUBLE, opset=9),
    Sample("Upsample", IMAGE, opset=7, scales=[1.0, 1.0, 3.0, 2.0]),
    Sample("ConvTranspose", IMAGE, floats(4, 3, 2, 2), strides=[2, 2]),
    Sample(
        "ConvTranspose", floats(1, 3, "n"), floats(3, 4, 8), PER_CHANNEL, strides=[4], pads=[2, 2]
    ),
    Sample("ConvTranspose", IMAGE, floats(4, 3, 3, 2), group=2, dilations=[2, 3], strides=[3, 1]),
    Sample("ConvTranspose", IMAGE, floats(4, 1, 1, 3), strides=[3, 2], output_padding=[1, 1]),
    Sample(
        "ConvTranspose",
        floats("n", 2, "m", 3),
        floats(2, 5, 3, 4),
        strides=[2, 2],
        pads=[1, 0, 1, 0],
        output_padding=[1, 1],
    ),
    Sample("Einsum", floats(2, "n", 3, 4), floats(2, "m", 3, 4), equation="bqhd, bkhd -> bhqk"),
    Sample("Einsum", floats(2, 1, 3, 4), floats(1, 5, 4, 2), equation="...ij,...jk"),
    Sample("Einsum", floats(2, 3), floats(3, 4, 6), floats(4, "n"), equation="ab,bcx,cd->da"),
    Sample("Einsum", floats("n"), floats(3), equation="i,j->ij"),
    Sample("Einsum", X, equation="ijk->k"),
    *(Sample("AveragePool", IMAGE, count_include_pad=n, **ROUNDING_UP) for n in (0, 1)),
    Sample("AveragePool", IMAGE, opset=19, dilations=[2, 1], **ROUNDING_UP),
    Sample("Einsum", floats("n", 3, "also_n"), equation="iji->ji"),
    Sample("Sign", Input((9,), np.uint8)),
    Sample("ReduceMean", ints(4, "n"), [1]),
    Sample("ReduceLogSumExp", X, [0]),
    Sample("Hardmax", X, opset=11),
    Sample("Dropout", X, outputs=2),
    Sample("BatchNormalization", X, *[np.float32([[1, 2, 3]] * 4)] * 4, opset=7, spatial=0),
    Sample("LayerNormalization", X, floats(3), outputs=3),
    Sample("Resize", floats("m"), None, np.float32([0.7])),
    Sample("Resize", IMAGE, np.float32([1, 1, 0.6, 0.4]), opset=10),
    Sample("GatherND", floats(2, "n", 3), [[[4], [0]], [[-1], [1]]], batch_dims=1),
    Sample("Scatter", X, [[[1, 0]], [[2, 3]]], floats(2, 1, 2), opset=9, axis=1),
    Sample("ScatterND", X, [[4], [0], [-1]], floats(3, 4, 3), reduction="add"),
    Sample("OneHot", ints("n", 2), 7, np.float32([-1, 2]), axis=1),
    Sample("ReverseSequence", floats("n", 3, 2), [5, 1, 3]),
    Sample("Col2Im", floats("n", 12, 6), [4, 5], [2, 3], strides=[2, 2], pads=[1, 0, 1, 0]),
    Sample("DFT", floats(2, "m", 2), opset=17, inverse=1),
    Sample("DFT", floats("n", 6, 1), 8, opset=20, onesided=1),
    Sample("STFT", floats(2, "m", 1), 2, PER_CHANNEL),
    Sample("GridSample", floats(2, 3, "n", "m"), floats(2, "n", 3, 2), mode="bilinear"),
    Sample("GridSample", floats(1, 2, 3, 4, 5), floats(1, 2, 2, 3, 3), opset=20, **MIRRORED),
    Sample("RoiAlign", IMAGE, np.float32([[1, 0, 6, 9], [-4, 2, 3, 2]]), [1, 0], opset=10, **BINS),
    Sample("DeformConv", IMAGE, floats(6, 2, 2, 3), floats(2, 24, 3, 6), opset=19, **DEFORMED),
]


@pytest.mark.parametrize("sample", SAMPLES, ids=str)
def test_agrees_with_onnx_runtime(sample):
    generator = np.random.default_rng(0)
    assert_agrees(sample.model, {name: x.array(generator) for name, x in sample.inputs.items()})


@pytest.mark.parametrize("op_type", ["Resize", "Upsample"])
def test_scales_given_at_run_time(op_type):
    opset = 10 if op_type == "Resize" else 9
    model = Sample(op_type, floats(1, 2, 5, 4), floats(4), opset=opset).model
    x = np.arange(40, dtype=np.float32).reshape(1, 2, 5, 4)
    scales = [[1, 1, 2, 1.5], [1, 1, 1, 3], *([[1, 1, 0.6, 2]] if op_type == "Resize" else [])]
    assert_agrees(model, *({"x0": x, "x1": np.float32(each)} for each in scales))


FUNCTIONS = {
    "Acos": np.arccos,
    "Acosh": np.arccosh,
    "Asin": np.arcsin,
    "Asinh": np.arcsinh,
    "Atanh": np.arctanh,
    "Cosh": np.cosh,
    "Expm1": np.expm1,
    "Log1p": np.log1p,
    "Sinh": np.sinh,
    "Softplus": lambda x: np.logaddexp(0, x),
    "Tan": np.tan,
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_decomposed_functions_keep_their_digits_at_all_magnitudes(dtype):
    near_one = 1 + np.finfo(dtype).eps * np.array([-64, -1, 0, 1, 64])
    sizes = np.concatenate([np.geomspace(1e-30, 1e30, 999), near_one, [0, 89.2, np.inf, np.nan]])
    x = np.concatenate([sizes, -sizes]).astype(dtype)
    nodes = [helper.make_node(name, ["x"], [name]) for name in FUNCTIONS]
    model = make_model(nodes, [value_info("x", x.shape, dtype)], FUNCTIONS, opset=29)
    results = tg.OnnxBackend.prepare(model).run([x])
    for (name, function), actual in zip(FUNCTIONS.items(), results, strict=True):
        with np.errstate(all="ignore"):
            expected = function(x.astype(np.float64)).astype(dtype)
        rtol = 12 * np.finfo(dtype).eps
        np.testing.assert_allclose(actual, expected, rtol=rtol, atol=2e-38, err_msg=name)


def test_determinants_need_rows_swapped():
    matrices = np.random.default_rng(0).standard_normal((4, 5, 5))
    matrices[0, :, 0], matrices[1, 0, 0], matrices[2] = 0, 0, np.eye(5)[[1, 2, 0, 4, 3]]
    (actual,) = tg.OnnxBackend.run_node(helper.make_node("Det", ["x"], ["y"]), [matrices])
    np.testing.assert_allclose(actual, np.linalg.det(matrices), rtol=1e-12)


def test_converters_take_every_input_and_attribute_of_every_opset():
    lacking = set()
    for op_type in CONVERTERS:
        for opset in range(OLDEST_OPSET, onnx.defs.onnx_opset_version() + 1):
            if found := find_converter(helper.make_node(op_type, [], []), opset):
                schema = onnx.defs.get_schema(op_type, opset)
                found.signature.bind_partial("node", *schema.inputs)
                lacking |= {(op_type, name) for name in schema.attributes if not found.takes(name)}
    not_tensors = ("sparse_value", "value_string", "value_strings")
    assert lacking == {("Constant", name) for name in not_tensors}


REFUSED = [
    (Sample("Resize", floats("n"), None, None, [3], mode="linear", antialias=1), "shapes="),
    (Sample("Resize", IMAGE, None, DOUBLE, [2, 4, 9, 9]), "either 4 scales or 4 sizes"),
    (Sample("Resize", IMAGE, None, -DOUBLE), "cannot scale by -1"),
    (Sample("ConvTranspose", floats(1, 4, "n"), floats(4, 3, 2), output_shape=[8]), "shapes="),
    (Sample("Einsum", floats(3, 4), equation="ii->i"), "cannot take a diagonal"),
    (Sample("RoiAlign", IMAGE, floats(1, 4), [0]), "adaptive sampling_ratio"),
    (Sample("Det", floats("n", "n")), "fixed number"),
    (Sample("Pack", Input((8,), np.uint8), opset=29, bits=99), "bits must be between 1 and 8"),
    (Sample("Einsum", X, equation="ij->j"), "cannot apply 'ij->j'"),
    (Sample("Gelu", X, opset=20, approximate="fast"), "approximate='fast'"),
    (Sample("Dropout", X, 0.5, True), "training mode"),
    (Sample("BatchNormalization", X, *[PER_CHANNEL] * 4, training_mode=1), "training mode"),
    (Sample("Constant", value_string="text"), "attribute value_string"),
    (Sample("Cast", X, to=TensorProto.COMPLEX64), "complex64"),
    (Sample("Unsqueeze", X, ints(1)), "axes known only at run time"),
    (Sample("Relu", X, alpha=1.0), "no attribute alpha"),
    (Sample("Softmax", X, axis=1.0), "wrong type"),
    (Sample("Concat", X), "lacks its attribute axis"),
    (Sample("Add", X), "cannot take 1 input"),
    (Sample("Add", X, None), "lacks its input B"),
    (Sample("Add", X, floats(2)), "3 meets 2"),
    (Sample("Squeeze", X, [1]), "not 1"),
    (Sample("Split", X, [1, 2], outputs=2, axis=1), "cannot cut"),
]


@pytest.mark.parametrize(("sample", "words"), REFUSED, ids=str)
def test_refusal_names_the_node(sample, words):
    with pytest.raises(tg.DiagnosticError, match=words) as caught:
        tg.from_onnx(sample.model)
    assert caught.value.span.node == "the node"
