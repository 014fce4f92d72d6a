"""Random combinations of attributes, compiled, against ONNX Runtime.

The generators avoid what ONNX Runtime refuses, or computes otherwise than the standard says.
"""

from random import Random

import numpy as np
import pytest
from onnx.helper import make_node
from support.native import native, seeds
from support.onnx_models import make_model, run_onnx_runtime, value_info

import tensorglass as tg

FAR = 2**63 - 1


def sizes(rng, count, lowest, highest):
    return [rng.randint(lowest, highest) for _ in range(count)]


def some_axes(rng, rank):
    """In any order, and counted from either end."""
    chosen = rng.sample(range(rank), rng.randint(1, rank))
    return [axis - rng.choice([0, rank]) for axis in chosen]


def sliding(rng, rank, may_dilate=True):
    """Attributes for a window, and spatial sizes that it fits into."""
    window, strides = sizes(rng, rank, 1, 4), sizes(rng, rank, 1, 3)
    auto_pad = rng.choice(["NOTSET", "NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])
    is_same = auto_pad.startswith("SAME")
    dilations = sizes(rng, rank, 1, 2 if may_dilate and not is_same else 1)
    if is_same:  # ONNX Runtime pads by a negative amount if a stride is longer than the window
        strides = list(map(min, strides, window))
    attributes = {"kernel_shape": window, "strides": strides, "dilations": dilations}
    attributes["auto_pad"] = auto_pad
    if auto_pad == "NOTSET":
        attributes["pads"] = [rng.randrange(size) for size in window * 2]
    space = [(k - 1) * d + rng.randint(2, 7) for k, d in zip(window, dilations, strict=True)]
    return attributes, space


def conv(rng, floats):
    attributes, space = sliding(rng, rng.randint(1, 3))
    group, inputs, outputs = rng.randint(1, 3), rng.choice([1, 2, 5]), rng.choice([1, 3, 8])
    weights = floats(group * outputs, inputs, *attributes["kernel_shape"])
    bias = rng.choice([None, floats(group * outputs)])
    x = floats(rng.randint(1, 2), group * inputs, *space)
    return "Conv", [x, weights, bias], attributes | {"group": group}


def conv_transpose(rng, floats):
    attributes, space = sliding(rng, rng.randint(1, 2))
    group, inputs, outputs = sizes(rng, 3, 1, 3)
    space = [size + 2 for size in space]
    if attributes["auto_pad"] == "NOTSET":
        attributes["output_padding"] = [rng.randrange(step) for step in attributes["strides"]]
    weights = floats(group * inputs, outputs, *attributes["kernel_shape"])
    x = floats(rng.randint(1, 2), group * inputs, *space)
    return "ConvTranspose", [x, weights, floats(group * outputs)], attributes | {"group": group}


def pool(rng, floats):
    op_type = rng.choice(["MaxPool", "MaxPool", "AveragePool", "AveragePool", "LpPool"])
    rounds_up, counts_padding = rng.randint(0, 1), op_type == "AveragePool" and rng.random() < 0.5
    attributes, space = sliding(rng, rng.randint(1, 3), not (rounds_up and counts_padding))
    if attributes["auto_pad"] == "NOTSET":
        attributes["ceil_mode"] = rounds_up
    attributes |= {
        "MaxPool": {"storage_order": rng.randint(0, 1), "outputs": rng.randint(1, 2)},
        "AveragePool": {"count_include_pad": int(counts_padding)},
        "LpPool": {"p": rng.randint(1, 3)},
    }[op_type]
    return op_type, [floats(*sizes(rng, 2, 1, 3), *space)], attributes


def resize(rng, floats):
    mode = rng.choice(["nearest", "linear", "cubic"])
    alignments = ["half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"]
    if mode != "nearest":  # its positions are often whole numbers, give or take a rounding error
        alignments.append("half_pixel_symmetric")
    alignment = rng.choice([*alignments, "tf_crop_and_resize"])
    attributes = {"mode": mode, "coordinate_transformation_mode": alignment}
    if mode == "nearest":
        roundings = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
        attributes["nearest_mode"] = rng.choice(roundings)
    elif alignment in ("half_pixel", "half_pixel_symmetric"):
        attributes["antialias"] = rng.randint(0, 1)
    if mode == "cubic":
        attributes |= {"cubic_coeff_a": rng.choice([-0.5, -0.75])}
        attributes |= {"exclude_outside": rng.randint(0, 1)}
    x, roi, scales, wanted = floats(1, 2, *sizes(rng, 2, 4, 9)), None, None, None
    attributes["axes"] = rng.choice([[2, 3], [3, 2]])
    if alignment == "tf_crop_and_resize":
        roi = np.float32([rng.uniform(start, start + 0.6) for start in (-0.2, -0.2, 0.6, 0.6)])
        attributes["extrapolation_value"] = 7.0
    if rng.random() < 0.5:
        scales = np.float32(rng.choices([0.25, 0.5, 0.6, 0.75, 1.25, 1.7, 2, 3], k=2))
    else:
        wanted = np.int64(sizes(rng, 2, 3, 14))
        policies = ["stretch", "stretch", "not_larger", "not_smaller"]
        attributes["keep_aspect_ratio_policy"] = rng.choice(policies)
    return "Resize", [x, roi, scales, wanted], attributes


def slice_(rng, floats):
    x = floats(*sizes(rng, rng.randint(1, 4), 1, 7))
    axes = some_axes(rng, x.ndim)
    steps = rng.choices([1, 1, 2, 3, -1, -2, 9], k=len(axes))
    starts = [rng.choice([rng.randint(-9, 9), rng.randint(-2, 2), FAR, -FAR]) for _ in axes]
    # Mostly in the direction of the step, or nearly all slices would be empty.
    ends = [rng.choice([rng.randint(-9, 9), FAR if step > 0 else -FAR]) for step in steps]
    return "Slice", [x, *map(np.int64, (starts, ends, axes, steps))], {}


def pad(rng, floats):
    x = floats(*sizes(rng, rng.randint(1, 4), 5, 7))
    axes, mode = some_axes(rng, x.ndim), rng.choice(["constant", "edge", "reflect", "wrap"])
    pads = sizes(rng, 2 * len(axes), -1, 3)
    return "Pad", [x, np.int64(pads), floats(), np.int64(axes)], {"mode": mode}


def gather(rng, floats):
    x = floats(*sizes(rng, rng.randint(1, 4), 1, 6))
    axis = rng.randrange(-x.ndim, x.ndim)
    shape = sizes(rng, rng.randint(0, 3), 1, 4)
    chosen = sizes(rng, int(np.prod(shape)), -x.shape[axis], x.shape[axis] - 1)
    indices = np.array(chosen, rng.choice([np.int32, np.int64])).reshape(shape)
    return "Gather", [x, indices], {"axis": axis}


def sample(generator, seed):
    """A model and its inputs. Some have symbolic sizes, and some get their settings at run time."""
    rng, numbers = Random(seed), np.random.default_rng(seed)

    def floats(*shape):
        return np.asarray(numbers.standard_normal(shape), np.float32)

    op_type, arrays, attributes = generator(rng, floats)
    named = {f"x{position}": x for position, x in enumerate(arrays) if x is not None}
    # Axes and scales must be constants. Weights, bounds, pads and indices need not be.
    may_vary = {"Resize": ["x1"], "Slice": ["x1", "x2", "x4"]}.get(op_type, ["x1", "x2"])
    if op_type == "Pad" and attributes["mode"] != "constant":
        may_vary = []
    fed = ["x0", *(name for name in may_vary if name in named and rng.random() < 0.25)]
    feed = {name: named.pop(name) for name in fed}
    shapes = {name: x.shape for name, x in feed.items()}
    if op_type != "Resize" and rng.random() < 0.3:
        shapes["x0"] = [f"n{axis}" for axis in range(arrays[0].ndim)]
    inputs = [value_info(name, shapes[name], x.dtype) for name, x in feed.items()]
    outputs = ["y", "places"][: attributes.pop("outputs", 1)]
    reads = ["" if x is None else f"x{position}" for position, x in enumerate(arrays)]
    node = make_node(op_type, reads, outputs, **attributes)
    return make_model([node], inputs, outputs, named, opset=19), feed


@seeds(quick=10, full=120)
@pytest.mark.parametrize("generator", [conv, conv_transpose, pool, resize, slice_, pad, gather])
def test_agrees_with_onnx_runtime(generator, seed):
    model, feed = sample(generator, seed)
    results = native(tg.from_onnx(model))(**feed)
    results = results if isinstance(results, tuple) else (results,)
    for actual, expected in zip(results, run_onnx_runtime(model, feed), strict=True):
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=5e-5)
