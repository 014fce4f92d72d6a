"""Whole graphs: names, origins, symbolic sizes, and graphs that make no sense."""

import numpy as np
import pytest
from onnx import numpy_helper
from onnx.helper import make_node
from support.onnx_models import assert_agrees, make_model, value_info

import tensorglass as tg

X = [value_info("x", (2,))]


def input_types(model, shapes=None):
    return list(map(str, tg.from_onnx(model, shapes)["main"].input_types))


def two_inputs(first=("batch size", "length", 4), second=("batch size", None, None)):
    inputs = [value_info("a", first), value_info("b", second)]
    return make_model([], inputs, outputs=("a", "b"))


def test_open_sizes_stay_symbolic():
    assert input_types(two_inputs()) == [
        "f32[batch_size, length, 4]",
        "f32[batch_size, b_size1, b_size2]",
    ]


def test_sizes_of_any_spelling_stay_apart():
    model = two_inputs(("a+b", "a*b", "class", "größe", "a"), (-1, "?", "?", "min", "f32"))
    feed = {"a": np.ones((1, 2, 3, 4, 5), np.float32), "b": np.ones((1, 2, 3, 4, 5), np.float32)}
    assert len(assert_agrees(model, feed)["main"].sizes) == 10


def test_fixing_a_named_size_fixes_it_in_every_input():
    shapes = {"a": [np.int64(2), "n", None]}
    assert input_types(two_inputs(), shapes) == ["f32[2, n, 4]", "f32[2, b_size1, b_size2]"]
    assert input_types(two_inputs(), {"b": (3, "length", 0)}) == [
        "f32[3, length, 4]",
        "f32[3, length, 0]",
    ]


def test_input_of_unknown_rank_needs_a_shape():
    with pytest.raises(tg.DiagnosticError, match="shapes="):
        tg.from_onnx(two_inputs(second=None))
    assert input_types(two_inputs(second=None), {"b": (3,)})[1] == "f32[3]"


@pytest.mark.parametrize(
    ("shapes", "words"),
    [
        ([(1, 2, 4)], "not a dict"),
        ({"c": (1,)}, "inputs are: a, b"),
        ({"a": 3}, "not a tuple"),
        ({"a": (1, 2)}, "Give 3"),
        ({"a": (1, 2, 5)}, "Keep the 4"),
        ({"a": (-1, 2, 4)}, "size -1"),
        ({"a": (1.0, 2, 4)}, "size 1.0"),
        ({"a": (2**70, 2, 4)}, "too large"),
        ({"a": (1, 2, 4), "b": (2, 1, 1)}, "both 1 and 2"),
    ],
)
def test_bad_shapes_are_refused(shapes, words):
    with pytest.raises(tg.Error, match=words):
        tg.from_onnx(two_inputs(), shapes)


def test_names_and_origins():
    nodes = [
        make_node("Gemm", ["input.1", "fc.weight"], ["/fc/out"], name="/fc/Gemm", transB=1),
        make_node("Relu", ["/fc/out"], ["y"]),
    ]
    inputs = [value_info("input.1", (1, 2)), value_info("fc.weight", (3, 2))]
    model = make_model(nodes, inputs, constants={"fc.weight": np.ones((3, 2), np.float32)})
    module = assert_agrees(model, {"input.1": np.float32([[1, 2]])})
    main = module["main"]
    assert main.input_names == ("input.1",)
    assert list(module.constants) == ["fc.weight"]
    assert [binding.result.name for binding in main.bindings] == ["transpose", "matmul", "y"]
    nodes_of = [span.node for binding in main.bindings for span in binding.origins]
    assert nodes_of == ["/fc/Gemm", "/fc/Gemm", "Relu_1"]


def test_shape_computations_give_attributes_and_stay_in_the_graph():
    nodes = [
        make_node("Shape", ["x"], ["shape"]),
        make_node("Gather", ["shape", "first"], ["batch"]),
        make_node("Concat", ["batch", "heads"], ["target"], axis=0),
        make_node("Reshape", ["x", "target"], ["y"]),
    ]
    constants = {"first": np.int64([0]), "heads": np.int64([-1, 2])}
    model = make_model(nodes, [value_info("x", ("n", 6))], constants=constants)
    main = assert_agrees(model, {"x": np.ones((3, 6), np.float32)})["main"]
    assert [b.op.name for b in main.bindings] == ["shape_of", "gather", "concat", "reshape"]
    assert str(main.result_types[0]) == "f32[n, 3, 2]"


def test_sizes_that_must_agree_are_checked_at_run_time():
    nodes = [
        make_node("Shape", ["x"], ["length"]),
        make_node("Slice", ["table", "zero", "length"], ["positions"]),
        make_node("Add", ["x", "positions"], ["y"], name="add positions"),
    ]
    constants = {"table": np.float32([1, 2, 3]), "zero": np.int64([0])}
    model = make_model(nodes, [value_info("x", ("n",))], constants=constants)
    module = assert_agrees(model, *({"x": np.ones(size, np.float32)} for size in (0, 1, 3)))
    assert str(module["main"].result_types[0]) == "f32[n]"
    with pytest.raises(tg.Error, match="add positions"):
        tg.VirtualMachine(tg.compile(module), tg.cpu())["main"](np.ones(4, np.float32))


def test_unsupported_operators_are_listed_together():
    nodes = [
        make_node("ImageDecoder", ["x"], ["a"], name="first"),
        make_node("ImageDecoder", ["a"], ["b"]),
        make_node("Relu", ["b"], ["y"], name="third", domain="org.example"),
    ]
    with pytest.raises(tg.DiagnosticError) as caught:
        tg.from_onnx(make_model(nodes, X, opset=20))
    assert 'ImageDecoder: "first", "ImageDecoder_1"' in str(caught.value)
    assert 'org.example.Relu: "third"' in str(caught.value)
    assert 'The domain "org.example" is unknown' in str(caught.value)


def relu(source, result):
    return make_node("Relu", [source], [result], name=f"makes {result}")


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (make_model([relu("a", "y"), relu("b", "a"), relu("a", "b")], X), "(?s)cycle.*makes a"),
        (make_model([relu("y", "y")], X), "cycle"),
        (make_model([relu("ghost", "y")], X), '"ghost" is read'),
        (make_model([relu("x", "y"), relu("x", "y")], X), "defined twice"),
        (make_model([relu("x", "z")], X), 'the output "y"'),
        (make_model([relu("x", "y")], X + X), "same name"),
        (make_model([relu("x", "y")], X, opset=6), "opset 6"),
        (make_model([relu("x", "y")], X, opset=999), "(?s)opset 999.*Upgrade onnx"),
        (make_model([relu("x", "y")], [value_info("x", (2,), np.complex64)]), '"x".*complex64'),
        (make_model([], [], constants={"y": np.ones(1, np.complex64)}), '"y".*complex64'),
        (b"bytes", "cannot import a bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_model_is_refused(model, words):
    with pytest.raises(tg.Error, match=words):
        tg.from_onnx(model)


def test_long_chain_listed_backwards():
    names = ["x", *(f"t{step}" for step in range(9_999)), "y"]
    nodes = [make_node("Add", [names[i], "one"], [names[i + 1]]) for i in range(10_000)]
    module = tg.from_onnx(make_model(nodes[::-1], X, constants={"one": np.float32([1])}))
    assert tg.interpret(module, np.float32([0, 5])).tolist() == [10_000, 10_005]


ODD_NAMES = [
    "0",
    "class",
    "main",
    "add",
    "a b",
    "é/ü:0",
    'a"\n\\',
    "<b>",
    "self",
    "x" * 500,
    "n",
    " ",
]


@pytest.mark.parametrize("shift", range(3))
def test_odd_and_empty_names(shift):
    """Inputs, weights, values and nodes take turns at each name."""
    names = ODD_NAMES[shift:] + ODD_NAMES[:shift]
    inputs, weights, results = names[0::3], names[1::3], names[2::3]
    nodes = [
        make_node("Sub", [x, w], [y], name=x if shift else "")
        for x, w, y in zip(inputs, weights, results, strict=True)
    ]
    constants = {name: np.float32([len(name), 2]) for name in weights}
    model = make_model(nodes, [value_info(x, ("n", 2)) for x in inputs], results, constants)
    model.graph.name = ""
    assert_agrees(model, {x: np.float32([[index, 5]]) for index, x in enumerate(inputs)})


def test_unused_inputs_and_weights_and_outputs_that_compute_nothing():
    inputs = [*X, value_info("unused", ("m",), np.int64), value_info("w", (2,))]
    constants = {"w": np.float32([3, 4]), "spare": np.float32([1])}
    model = make_model([relu("x", "y"), relu("x", "dead")], inputs, ("y", "x", "w", "y"), constants)
    feed = {"x": np.float32([-1, 2]), "unused": np.int64([1, 2, 3])}
    assert_agrees(model, feed)
    model.graph.initializer.extend([numpy_helper.from_array(np.float32([1]), "")] * 2)
    assert tg.interpret(tg.from_onnx(model), **feed)[0].tolist() == [0, 2]


def test_unsorted_nodes():
    nodes = [make_node("Sub", ["a", "b"], ["y"]), relu("a", "b"), make_node("Neg", ["x"], ["a"])]
    assert_agrees(make_model(nodes, X), {"x": np.float32([-1, 2])})
