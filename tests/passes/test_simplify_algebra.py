"""Every rule, and where it must refuse. The inputs include NaN, infinities and both zeros."""

import pytest
from support.check_pass import check_pass, main

from tensorglass.compiler.passes import SimplifyAlgebra
from tensorglass.compiler.passes.graph.simplify_algebra import RULES

PARAMS = "x: f32[2, 3, 4], u: f32[n, 1, 8], i: i32[8], b: bool[4], d: f64[8]"
PAD = "widths=((0, 0), (1, 0), (0, 2))"

# The rule, an expression, and what becomes of `y = expression; return y`.
FIRES = [
    ("multiply-by-one", "multiply(1.0, x)", "return x"),
    ("divide-by-one", "divide(i, 1)", "return i"),
    ("subtract-zero", "subtract(x, 0.0)", "return x"),
    ("add-zero", "add(x, -0.0)", "return x"),
    ("add-zero", "add(0, i)", "return i"),
    ("double-negation", "negative(negative(x))", "return x"),
    ("field-of-tuple", "tuple_item(make_tuple(i, x), 1)", "return x"),
    ("double-not", "logical_not(logical_not(b))", "return b"),
    ("double-relu", "relu(relu(x))", "y = relu(x)"),
    ("where-true", "where(bool(True), x, 2.0)", "return x"),
    ("where-false", "where(bool(False), 2.0, x)", "return x"),
    ("power-one", "power(x, 1.0)", "return x"),
    ("power-two", "power(x, 2.0)", "y = multiply(x, x)"),
    ("power-three", "power(x, 3.0)", "multiply = multiply(x, x); y = multiply(multiply, x)"),
    ("power-half", "power(x, 0.5)", "y = sqrt(x)"),
    ("power-minus-one", "power(d, -1.0)", "y = divide(f64(1.0), d)"),
    ("divide-as-multiply", "divide(x, 4.0)", "y = multiply(x, 0.25)"),
    ("divide-as-multiply", "divide(d, -10.0)", "y = multiply(d, -0.1)"),
    ("identity-cast", 'cast(x, dtype="f32")', "return x"),
    ("identity-reshape", "reshape(u, shape=(n, 1, 8))", "return u"),
    ("identity-transpose", "transpose(x, axes=(0, 1, 2))", "return x"),
    ("identity-slice", "slice(u, starts=(0, 0, 0), stops=(None, 9, 8))", "return u"),
    ("identity-pad", "pad(d, widths=((0, 0),), value=3.0)", "return d"),
    ("identity-broadcast", "broadcast_to(u, shape=(n, 1, 8))", "return u"),
    ("identity-match-shape", "match_shape(u, shape=(n, 1, 8))", "return u"),
    ("concat-of-one", "concat(x, axis=1)", "return x"),
    ("merge-reshapes", "reshape(reshape(x, (24,)), (6, 4))", "y = reshape(x, shape=(6, 4))"),
    (
        "merge-transposes",
        "transpose(transpose(x, axes=(1, 0, 2)), axes=(0, 2, 1))",
        "y = transpose(x, axes=(1, 2, 0))",
    ),
    ("merge-transposes", "transpose(transpose(x))", "return x"),
    ("transpose-as-reshape", "transpose(u, axes=(1, 0, 2))", "y = reshape(u, shape=(1, n, 8))"),
    (
        "scale-first",
        "multiply(0.5, transpose(x))",
        "multiply = multiply(x, 0.5); y = transpose(multiply, axes=(2, 1, 0))",
    ),
    (
        "reshape-first",
        "reshape(reshape(x, (6, 4)) @ f32([[1.0], [2.0], [3.0], [4.0]]) + 1.0, (2, 3, 1))",
        "matmul_1 = matmul(x, f32([[1.0], [2.0], [3.0], [4.0]])); y = add(matmul_1, 1.0)",
    ),
    ("merge-pads", f"pad(pad(x, {PAD}), {PAD})", "y = pad(x, widths=((0, 0), (2, 0), (0, 4)))"),
    (
        "merge-broadcasts",
        "broadcast_to(broadcast_to(d, (2, 8)), (3, 2, 8))",
        "y = broadcast_to(d, shape=(3, 2, 8))",
    ),
]

STAYS = [
    "multiply(x, 0.0)",
    "multiply(transpose(x), f32([1.0, 2.0]))",
    "reshape(reshape(x, (6, 4)) @ f32([[1.0], [2.0], [3.0], [4.0]]) + 1.0, (1, 3, 2))",
    "subtract(x, x)",
    "add(x, 0.0)",
    "subtract(x, -0.0)",
    "subtract(0.0, x)",
    "divide(1.0, x)",
    "multiply(d, f64([[1.0]]))",
    "power(d, f64([[2.0]]))",
    "power(2.0, x)",
    "where(bool(True), 2.0, x)",
    "where(bool(False), x, 2.0)",
    "divide(i, 2)",
    "divide(x, 0.0)",
    "divide(x, inf)",
    "divide(x, nan)",
    "divide(x, 1e-40)",
    "divide(x, 3e38)",
    "floor(relu(divide(d, 49.0)))",
    'cast(divide(d, 49.0), dtype="i32")',
    "less(divide(d, 49.0), 1.0)",
    'cast(cast(x, dtype="i32"), dtype="f32")',
    "reshape(x, shape=(4, 3, 2))",
    "transpose(u, axes=(2, 1, 0))",
    "slice(d, starts=(None,), stops=(None,), steps=(-1,))",
    "slice(d, starts=(1,), stops=(8,))",
    f"pad(pad(x, {PAD}), {PAD}, value=1.0)",
    "broadcast_to(u, shape=(n, 2, 8))",
    "match_shape(u, shape=(3, 1, 8))",
    "match_shape(d, shape=(m,))",
]


@pytest.mark.parametrize(("rule", "expression", "expected"), FIRES)
def test_rule_fires(rule, expression, expected):
    expected = expected if expected.startswith("return") else f"{expected}; return y"
    before = main(PARAMS, f"y = {expression}; return y")
    record = check_pass(SimplifyAlgebra, before, main(PARAMS, expected), special=True)
    assert record.rewrites[0].rule == rule


@pytest.mark.parametrize("expression", STAYS)
def test_rule_refuses(expression):
    check_pass(SimplifyAlgebra, main(PARAMS, f"return {expression}"), special=True)


def test_every_rule_is_tested():
    assert {rule.name for rule in RULES} <= {name for name, _, _ in FIRES}


def test_an_exact_reciprocal_is_safe_even_before_rounding():
    before = main(PARAMS, "q = divide(d, 8.0); y = floor(q); return y")
    expected = main(PARAMS, "q = multiply(d, 0.125); y = floor(q); return y")
    check_pass(SimplifyAlgebra, before, expected, special=True)
