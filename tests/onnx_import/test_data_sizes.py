"""Operators whose results have sizes that the data decides, compared with ONNX Runtime."""

import numpy as np
import pytest
from onnx.helper import make_node
from support.onnx_models import assert_agrees, make_model, value_info

import tensorglass as tg

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.standard_normal(shape, "f")


def integers(*values):
    return np.array(values, np.int64)


def model_for(nodes, feeds, outputs=("y",), constants=None):
    """An axis is symbolic if the feeds differ in it."""
    inputs = []
    for name, first in feeds[0].items():
        columns = enumerate(zip(*(feed[name].shape for feed in feeds), strict=True))
        shape = [sizes[0] if len(set(sizes)) == 1 else f"{name}{axis}" for axis, sizes in columns]
        inputs.append(value_info(name, shape, first.dtype))
    return make_model(nodes, inputs, outputs, constants)


def check_node(op_type, cases, outputs=("y",), **attributes):
    """One build must serve all the cases, each of which lists the node's inputs."""
    feeds = [dict(zip("abcde", map(np.asarray, case), strict=False)) for case in cases]
    node = make_node(op_type, list(feeds[0]), outputs, **attributes)
    assert_agrees(model_for([node], feeds, outputs), *feeds)


def test_nonzero():
    sparse = floats(3, 2, 4).round()
    check_node(
        "NonZero", [[sparse], [np.zeros((1, 2, 5), "f")], [floats(2, 2, 0)], [sparse + np.nan]]
    )


@pytest.mark.parametrize("attributes", [{}, {"axis": -1}])
def test_compress(attributes):
    cases = [(floats(2, 4), [True, False, True]), (floats(1, 2), [False, True, True, True])]
    check_node("Compress", [*cases, (floats(3, 3), [False])], **attributes)


@pytest.mark.parametrize("attributes", [{}, {"axis": 1, "largest": 0}])
def test_top_k(attributes):
    cases = [(floats(2, 9, 7).round(), [5]), (floats(1, 3, 3), [3]), (floats(2, 4, 1), [0])]
    check_node("TopK", cases, ["y", "z"], **attributes)


@pytest.mark.parametrize("attributes", [{"sorted": 0}, {"axis": 1}])
def test_unique(attributes):
    cases = [[RANDOM.integers(0, 2, shape)] for shape in [(2, 30, 2), (1, 1, 1), (3, 5, 1)]]
    check_node("Unique", cases, ["y", "first", "inverse", "counts"], **attributes)


@pytest.mark.parametrize("is_centered", [0, 1])
def test_non_max_suppression(is_centered):
    cases = [
        (RANDOM.random((batch, boxes, 4), "f"), floats(batch, classes, boxes), [limit], *thresholds)
        for batch, classes, boxes, limit in [(2, 3, 40, 6), (1, 1, 25, 2**63 - 1), (1, 2, 3, 0)]
        for thresholds in np.float32([[[0.3], [-0.5]]])
    ]
    check_node("NonMaxSuppression", cases, center_point_box=is_centered)


@pytest.mark.parametrize("dtype", [np.int32, np.float32])
def test_range(dtype):
    cases = [(0, 7, 1), (3, 10, 3), (3, 9, 3), (5, -2, -2), (4, 3, 2), (1, 2, -3), (0, 1, 5)]
    check_node("Range", np.array(cases, dtype))


def test_slice():
    bounds = [-(2**63), -9, -5, -2, 0, 1, 4, 5, 2**63 - 2]
    feeds = [
        {"x": floats(RANDOM.integers(6), 5)}
        | {name: RANDOM.choice(bounds, 2) for name in ("starts", "ends")}
        | {"steps": RANDOM.choice([-3, -1, 1, 1, 2], 2)}
        for _ in range(60)
    ]
    node = make_node("Slice", ["x", "starts", "ends", "axes", "steps"], ["y"])
    assert_agrees(model_for([node], feeds, constants={"axes": integers(1, 0)}), *feeds)


def test_reshape():
    check_node("Reshape", [(floats(2, 6), [3, 2, 2]), (floats(4, 6), [0, -1, 3])])


def test_tile_expand_and_fill():
    check_node("Tile", [(floats(2, 3), [1, 2]), (floats(1, 3), [3, 0])])
    check_node("Expand", [(floats(2, 1), [3, 1, 4]), (floats(5, 1), [1, 5, 1])])
    check_node("ConstantOfShape", [[[2, 3]], [[0, 1]]])


def test_pad():
    check_node("Pad", [(floats(2, 3), [1, 0, 2, 3]), (floats(4, 3), [-1, 2, -2, -1])])
    check_node("Pad", [(floats(3, 3), [1, 0, 2, 2]), (floats(4, 3), [0, 1, 0, 0])], mode="reflect")


def test_the_known_part_of_a_shape_stays_known():
    """The 1 must be known to broadcast, though it passes the test for -1 that exporters write."""
    nodes = [
        make_node("Concat", ["one", "count"], ["shape"], axis=0),
        make_node("Equal", ["shape", "minus"], ["is_kept"]),
        make_node("Where", ["is_kept", "one", "shape"], ["target"]),
        make_node("Expand", ["value", "target"], ["row"]),
        make_node("Add", ["row", "x"], ["y"]),
    ]
    feeds = [{"x": floats(3, 1), "count": integers(count)} for count in (4, -1)]
    constants = {"one": integers(1), "minus": integers(-1), "value": floats()}
    assert_agrees(model_for(nodes, feeds, constants=constants), *feeds)


@pytest.mark.parametrize(
    ("op_type", "inputs", "message"),
    [
        ("ConstantOfShape", [[2, -3]], "negative"),
        ("ConstantOfShape", [[2**40, 2**40]], "as large as"),
        ("Reshape", [floats(6), [4, -1]], "Cannot reshape"),
        ("Expand", [floats(3), [2]], "must have size 3"),
        ("Range", [0, 5, 0], "(?i)zero"),
        ("TopK", [floats(3), [4]], "must have size"),
    ],
)
def test_impossible_sizes_are_errors_that_name_the_node(op_type, inputs, message):
    feed = dict(zip("abc", map(np.asarray, inputs), strict=False))
    node = make_node(op_type, list(feed), ["y", "z"][: 1 + (op_type == "TopK")], "culprit")
    vm = tg.VirtualMachine(tg.compile(tg.from_onnx(model_for([node], [feed]))), tg.cpu())
    with pytest.raises(tg.Error, match=f"{message}(?s:.*)culprit"):
        vm["main"](**feed)
