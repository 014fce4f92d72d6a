"""InferType, the two folds, EliminateCommonSubexpr and DeadCodeElimination."""

from dataclasses import replace

import numpy as np
import pytest
from support.check_pass import check_pass, main, parse, random_weights

import tensorglass as tg
from tensorglass.compiler.ir.values import TensorType, Value
from tensorglass.compiler.passes import (
    DeadCodeElimination,
    EliminateCommonSubexpr,
    FoldConstant,
    FoldShapes,
    InferType,
)

X = "x: f32[4]"
EXTERNAL = 'call_external(x, name="draw", type=f32[4])'
COPY = """
@kernel
def copy(x: f32[4], y: Out[f32[4]]):
    for i in range(4):
        y[i] = x[i]
"""
DRAW = f"""
@graph
def draw(x: f32[4]):
    return {EXTERNAL}
"""


def with_parameter(text, *shape):
    function = parse(text)["main"]
    return replace(function, params=(Value("x", TensorType(shape, "f32")), *function.params[1:]))


def test_types_follow_a_hand_edit():
    body = "y = exp(x); z = sum(y, axes=0); return z"
    check_pass(InferType, main("x: f32[4, 8]", body))
    edited = with_parameter(main("x: f32[4, 8]", body), "n", 2)
    assert str(InferType(edited)) == str(parse(main("x: f32[n, 2]", body)))


def test_every_type_error_is_reported_with_its_line():
    text = main("x: f32[4], w: f32[4]", "a = add(x, w); b = exp(a); c = matmul(x, w); return b, c")
    with pytest.raises(tg.DiagnosticError) as caught:
        InferType(with_parameter(text, 5))
    errors = [each for each in caught.value.diagnostics if each.level == "error"]
    assert [each.span.line for each in errors] == [3, 5]


def test_shapes_fold_to_numbers_and_formulas():
    body = "e = exp(x); s = shape_of(e); w = gather(s, i64(1)); a = prod(s); return w, a"
    symbolic = main("x: f32[n, 8]", "a = sizes(values=n * 8); return i64(8), a")
    check_pass(FoldShapes, main("x: f32[n, 8]", body), symbolic)
    check_pass(
        FoldShapes, main("x: f32[2, 8]", body), main("x: f32[2, 8]", "return i64(8), i64(16)")
    )


def test_shape_folding_leaves_data_and_unknowns():
    body = 's = sizes(values=(n,)); c = cast(s, dtype="f32"); return c, add(1.0, 2.0)'
    check_pass(FoldShapes, main("x: f32[n]", body))


def test_constants_fold_through_a_chain():
    before = main(X, "a = add(1.0, 3.0); b = sqrt(a); y = multiply(x, b); return y, a")
    check_pass(FoldConstant, before, main(X, "y = multiply(x, 2.0); return y, f32(4.0)"))


def test_folded_weights_are_named_views():
    weights = random_weights(w=(24,))
    body = 'r = reshape(const("w"), (6, 4)); t = transpose(r); y = matmul(x, t); return y'
    expected = main(X, 'y = matmul(x, const("w.reshape.transpose")); return y')
    module = parse(main(X, body), weights)
    [folded] = FoldConstant(module).constants.values()
    assert np.shares_memory(folded, module.constants["w"])
    check_pass(FoldConstant, main(X, body), expected, weights)


@pytest.mark.parametrize(
    ("expression", "reason"),
    [
        ("broadcast_to(1.0, shape=(100, 100))", "larger than its inputs"),
        ('add(const("column"), const("row"))', "larger than its inputs"),
        ("divide(i32(1), i32(0))", "divided by zero"),
        ("gather(f32([1.0]), i64(5))", "will fail"),
    ],
)
def test_what_is_not_folded_has_a_remark(expression, reason):
    weights = random_weights(column=(100, 1), row=(100,))
    record = check_pass(FoldConstant, main(X, f"return {expression}"), None, weights, run=False)
    [remark] = record.remarks
    assert reason in remark.message and remark.origins[0].line == 3


def test_sizes_and_effects_are_not_folded():
    body = "return broadcast_to(1.0, shape=(n,)), match_shape(f32([1.0]), shape=(m,))"
    check_pass(FoldConstant, main("x: f32[n]", body))


def test_folding_ignores_the_users_context():
    with tg.PassContext(opt_level=0, disabled=["InferType", "Decompose", "InlineFunctions"]):
        check_pass(FoldConstant, main(X, "return sigmoid(0.0)"), main(X, "return f32(0.5)"))


def test_duplicates_merge_and_the_survivor_has_both_origins():
    body = "a = add(x, 2.0); b = add(2.0, x); c = copy(a); d = copy(b); e = add(c, d); return e"
    expected = "a = add(x, 2.0); c = copy(a); e = add(c, c); return e"
    record = check_pass(EliminateCommonSubexpr, main(X, body) + COPY, main(X, expected) + COPY)
    assert [span.line for span in record.after["main"].bindings[0].origins] == [3, 4]


@pytest.mark.parametrize(
    "pair",
    [
        "subtract(x, 1.0), subtract(1.0, x)",
        "multiply(x, 0.0), multiply(x, -0.0)",
        "add(x, 1.0), add(x, f32([[1.0]]))",
        "pad(x, ((1, 0),)), pad(x, ((1, 0),), value=-0.0)",
        f"{EXTERNAL}, {EXTERNAL}",
        "draw(x), draw(x)",
    ],
)
def test_what_only_looks_alike_does_not_merge(pair):
    check_pass(EliminateCommonSubexpr, main(X, f"return {pair}") + DRAW, run=False)


def test_dead_chains_go_with_their_kernels_and_functions():
    helper = "@graph\ndef helper(x: f32[4]):\n    return copy(x)\n"
    before = main(X, "a = exp(x); b = helper(a); c = tanh(x); return c") + helper + COPY
    check_pass(DeadCodeElimination, before, main(X, "c = tanh(x); return c"))


def test_effects_and_other_entry_points_stay():
    check_pass(DeadCodeElimination, main(X, "a = exp(x); b = draw(a); return x") + DRAW, run=False)
    check_pass(DeadCodeElimination, main(X, "return x") + DRAW)
    check_pass(DeadCodeElimination, COPY, run=False)
