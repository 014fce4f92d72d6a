"""If, Loop and Scan, compared with ONNX Runtime."""

import numpy as np
import pytest
from onnx import helper
from onnx.helper import make_node
from support.onnx_models import assert_agrees, make_model, value_info

import tensorglass as tg
from tensorglass.runtime.vm import interpreter

RANDOM = np.random.default_rng(0)
COUNTER = [value_info("i", (), np.int64), value_info("go", (), bool)]
ZERO, ONE = np.int64([0]), np.int64([1])


def floats(*shape):
    return RANDOM.standard_normal(shape, "f")


def graph(nodes, inputs=(), outputs=("y",), constants=None):
    return make_model(nodes, inputs, outputs, constants).graph


def choice(condition, outputs, then, otherwise):
    return make_node("If", [condition], outputs, then_branch=then, else_branch=otherwise)


def compiled(model):
    return tg.VirtualMachine(tg.compile(tg.from_onnx(model)), tg.cpu())["main"]


def test_branches_nest_capture_and_differ_in_size():
    inner = choice(
        "q",
        ["a"],
        graph([make_node("Concat", ["x", "late"], ["b"], axis=0)], outputs=["b"]),
        graph([make_node("Mul", ["x", "w"], ["c"])], outputs=["c"], constants={"w": floats(3)}),
    )
    filled = [make_node("ConstantOfShape", ["shape"], ["d"]), make_node("Neg", ["x"], ["e"])]
    then = graph([inner, make_node("Abs", ["x"], ["f"])], outputs=["a", "f"])
    nodes = [
        choice("p", ["y", "z"], then, graph(filled, outputs=["d", "e"])),
        make_node("Exp", ["x"], ["late"]),
        make_node("Shape", ["other"], ["shape"]),
    ]
    inputs = [value_info("x", ("n", 3)), value_info("other", ("m", 3))]
    model = make_model(nodes, [*inputs, *(value_info(c, (), bool) for c in "pq")], ["y", "z"])
    feeds = [
        {"x": floats(n, 3), "other": floats(5, 3), "p": np.array(p), "q": np.array(q)}
        for n, p, q in [(2, True, True), (4, True, False), (1, False, True)]
    ]
    module = assert_agrees(model, *feeds)
    assert str(module["main"].result_types[1]) == "f32[n, 3]"


def test_a_branch_checks_a_size_from_outside():
    """Only the shape of `other` is used there, and x must turn out to have it."""
    then = graph([make_node("Reshape", ["x", "shape"], ["a"])], outputs=["a"])
    otherwise = graph([make_node("Neg", ["x"], ["b"])], outputs=["b"])
    nodes = [make_node("Shape", ["other"], ["shape"]), choice("p", ["y"], then, otherwise)]
    inputs = [value_info("x", ("n",)), value_info("other", ("m",)), value_info("p", (), bool)]
    main = compiled(make_model(nodes, inputs))
    assert main(floats(2), floats(3), False).shape == (2,)
    with pytest.raises(tg.Error, match="must have size m = 3"):
        main(floats(2), floats(3), True)


def squeezing_if_possible():
    nodes = [
        make_node("Shape", ["x"], ["size"], end=1),
        make_node("Equal", ["size", "one"], ["p"]),
        choice(
            "p",
            ["y"],
            graph([make_node("Squeeze", ["x", "zero"], ["a"])], outputs=["a"]),
            graph([make_node("Identity", ["x"], ["b"])], outputs=["b"]),
        ),
    ]
    return make_model(nodes, [value_info("x", ("n", 2))], constants={"zero": ZERO, "one": ONE})


@pytest.mark.parametrize(("rows", "result"), [(1, "f32[2]"), (3, "f32[3, 2]")])
def test_a_known_condition_leaves_one_branch(rows, result):
    module = tg.from_onnx(squeezing_if_possible(), {"x": (rows, 2)})
    assert (list(module.functions), str(module["main"].result_types[0])) == (["main"], result)


def test_branches_of_different_ranks_are_refused():
    with pytest.raises(tg.DiagnosticError, match=r"(?s)different numbers of axes.*If_2.*shapes="):
        tg.from_onnx(squeezing_if_possible())


def doubling(limit, condition):
    """Doubles x while its sum is below 100. It also grows a list, and stacks the trips' numbers."""
    nodes = [
        make_node("Add", ["v", "v"], ["twice"]),
        make_node("Concat", ["seen", "v"], ["more"], axis=0),
        make_node("ReduceSum", ["twice"], ["total"], keepdims=0),
        make_node("Less", ["total", "hundred"], ["again"]),
        make_node("Identity", ["i"], ["number"]),
        make_node("Neg", ["v"], ["row"]),
    ]
    states = [value_info("v", ("n",)), value_info("seen", (None,))]
    body = graph(nodes, [*COUNTER, *states], ["again", "twice", "more", "number", "row"])
    outputs = ["y", "all", "numbers", "rows"]
    loop = make_node("Loop", [limit, condition, "x", "none"], outputs, body=body)
    inputs = [value_info("x", ("n",)), value_info("m", (), np.int64), value_info("p", (), bool)]
    return make_model([loop], inputs, outputs, {"hundred": np.float32(100), "none": floats(0)})


@pytest.mark.parametrize(("limit", "condition"), [("m", "p"), ("", "p"), ("m", "")])
def test_a_loop_ends_by_its_count_or_its_condition(limit, condition):
    feeds = [
        {"x": np.full(n, start, "f"), "m": np.array(m), "p": np.array(True)}
        for n, start, m in [(2, 1, 3), (3, 1e-9, 2**63 - 1), (1, 500, 9), (2, 1e-3, 1)]
    ]
    assert_agrees(doubling(limit, condition), *feeds)


def test_a_loop_may_make_no_trips():
    main, x = compiled(doubling("m", "p")), floats(2)
    for limit, condition in [(0, True), (-4, True), (5, False)]:
        y, seen, numbers, rows = main(x, limit, condition)
        assert (y.tolist(), seen.shape, numbers.shape, rows.shape) == (
            x.tolist(),
            (0,),
            (0,),
            (0, 2),
        )


def test_loops_nest_and_stack_rows_whose_size_is_found_inside():
    inner_nodes = [
        make_node("Gather", ["x", "j"], ["item"]),
        make_node("Add", ["sum", "item"], ["next"]),
        make_node("Identity", ["on"], ["still"]),
    ]
    inner_inputs = [
        value_info("j", (), np.int64),
        value_info("on", (), bool),
        value_info("sum", ()),
    ]
    inner = graph(inner_nodes, inner_inputs, ["still", "next"])
    nodes = [
        make_node("Loop", ["i", "", "v"], ["total"], body=inner),
        make_node("Compress", ["x", "mask"], ["kept"]),
        make_node("Mul", ["kept", "total"], ["row"]),
        make_node("Identity", ["go"], ["again"]),
    ]
    body = graph(nodes, [*COUNTER, value_info("v", ())], ["again", "total", "row"])
    outer = [
        make_node("Size", ["x"], ["m"]),
        make_node("Loop", ["m", "", "s"], ["y", "z"], body=body),
    ]
    inputs = [value_info("x", ("n",)), value_info("mask", ("n",), bool)]
    model = make_model(outer, inputs, ["y", "z"], {"s": np.float32(1)})
    assert_agrees(model, *({"x": floats(n), "mask": np.arange(n) % 3 != 1} for n in (1, 7)))


def counting():
    nodes = [make_node("Add", ["v", "i"], ["sum"]), make_node("Less", ["i", "last"], ["again"])]
    body = graph(nodes, [*COUNTER, value_info("v", (), np.int64)], ["again", "sum", "sum"])
    loop = make_node("Loop", ["", "", "start"], ["y", "z"], body=body)
    return make_model(
        [loop], [value_info("last", (), np.int64)], ["y", "z"], {"start": np.int64(0)}
    )


def test_a_long_loop_stays_shallow(monkeypatch):
    """Each level of calls copies a row once, so the depth bounds the work too."""
    monkeypatch.setattr(interpreter, "MAX_CALL_DEPTH", 28)
    total, sums = compiled(counting())(5000)
    np.testing.assert_array_equal(sums, np.arange(5001).cumsum())
    assert total == sums[-1]


def test_a_loop_cannot_change_the_rank_of_a_value():
    nodes = [make_node("Unsqueeze", ["v", "zero"], ["w"])]
    body = graph(nodes, [*COUNTER, value_info("v", None)], ["go", "w"])
    loop = make_node("Loop", ["one", "", "x"], ["y"], "grow", body=body)
    model = make_model([loop], [value_info("x", (2,))], constants={"zero": ZERO, "one": ONE})
    with pytest.raises(
        tg.DiagnosticError, match=r"(?s)as f32\[2\] and leaves it as f32\[1, 2\].*grow"
    ):
        tg.from_onnx(model)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (graph([], COUNTER, ["go"]), r"needs a graph with 3 input\(s\) and 2 output"),
        (graph([], [*COUNTER, value_info("v", ())], ["v", "v"]), "needs one bool"),
        (graph([], [*COUNTER, value_info("v", ())], ["go", "absent"]), "nothing defines it"),
        (graph([], [*COUNTER, value_info("v", ())], ["go", "y"]), "has a cycle"),
    ],
)
def test_a_malformed_body_is_refused(body, message):
    loop = make_node("Loop", ["", "", "x"], ["y"], body=body)
    with pytest.raises(tg.DiagnosticError, match=message):
        tg.from_onnx(make_model([loop], [value_info("x", ())]))


def running_sum():
    nodes = [
        make_node("Sum", ["v", "a", "b"], ["sum"]),
        make_node("Mul", ["sum", "a"], ["product"]),
        make_node("Neg", ["sum"], ["negated"]),
    ]
    return graph(nodes, [value_info(name, (2,)) for name in "vab"], ["sum", "product", "negated"])


def test_scan_takes_any_axes_and_directions():
    scan = make_node(
        "Scan",
        ["s", "x", "w"],
        ["y", "p", "q"],
        body=running_sum(),
        num_scan_inputs=2,
        scan_input_axes=[0, -1],
        scan_input_directions=[1, 0],
        scan_output_axes=[1, 0],
        scan_output_directions=[0, 1],
    )
    inputs = [value_info("s", (2,)), value_info("x", ("n", 2)), value_info("w", (2, "m"))]
    feeds = [{"s": floats(2), "x": floats(n, 2), "w": floats(2, n)} for n in (1, 2, 11)]
    assert_agrees(make_model([scan], inputs, ["y", "p", "q"]), *feeds)


def test_the_first_scan_has_batches_and_lengths():
    outputs = ["y", "p", "q"]
    attributes = {"body": running_sum(), "num_scan_inputs": 2, "directions": [0, 1]}
    scan = helper.make_node("Scan", ["lengths", "s", "x", "w"], outputs, **attributes)
    feed = {
        "lengths": np.int64([4, 1, 3]),
        "s": floats(3, 2),
        "x": floats(3, 4, 2),
        "w": floats(3, 4, 2),
    }
    inputs = [value_info(name, x.shape, x.dtype) for name, x in feed.items()]
    assert_agrees(make_model([scan], inputs, outputs, opset=8), feed)
