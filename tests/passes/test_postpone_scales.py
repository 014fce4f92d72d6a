"""Dequantised factors become an integer product, unless that would be wrong or slow."""

import numpy as np
import pytest
from support.check_pass import assert_same_results, check_pass, main, parse, random_weights

from tensorglass.compiler.passes import PostponeScales


def layer(x, w, scale, product, x_scale=(), zero="u8"):
    """The text and the constants of a layer whose operands are dequantised. Sizes are shapes."""
    body = f"""
        steps = subtract(cast(x, dtype="f32"), cast(zero, dtype="f32"))
        a = multiply(steps, const("s")); b = multiply(cast(const("w"), dtype="f32"), const("t"))
        y = {product}; return y
    """
    constants = random_weights(s=x_scale, t=scale)
    constants["w"] = np.random.default_rng(0).integers(-128, 128, w, np.int8)
    return main(f"x: u8{list(x)}, zero: {zero}[1]", body), constants


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (((2, 4), (4, 3), (4, 1), "matmul(a, b)"), "per output channel"),
        (((2, 4), (4, 3), (3,), "matmul(a, b)", (4,)), "per output channel"),
        (((2, 4), (3, 4), (4,), "matmul(a, transpose(b))"), "per output channel"),
        (((1, 3, 5), (3, 3, 3), (3, 1), "conv(a, b)"), "per output channel"),
        (((1, 33026), (33026, 1), (), "matmul(a, b)"), "overflow"),
        (((3, 3), (3, 3), (), "matmul(b, a)"), "constant matrix"),
        (((2, 4), (4,), (), "matmul(a, b)"), "constant matrix"),
        (((1, 4, 5), (4, 2, 3), (), "conv(a, b, groups=2)"), "grouped"),
    ],
)
def test_a_remark_says_why_floats_stay(arguments, words):
    text, constants = layer(*arguments)
    assert words in check_pass(PostponeScales, text, None, constants).remarks[0].message


def test_a_zero_point_of_another_dtype_could_leave_the_range_of_bytes():
    text, constants = layer((2, 4), (4, 3), (), "matmul(a, b)", zero="i8")
    check_pass(PostponeScales, text, None, constants)


@pytest.mark.parametrize(
    "arguments",
    [
        ((2, 5, 4), (4, 3), (3,), "matmul(a, b)"),
        ((4,), (4, 3), (), "matmul(a, b)"),
        ((4, 2), (3, 4), (3, 1), "matmul(transpose(a), transpose(b))"),
        ((1, 3, 4, 3), (3, 3, 2, 2), (3, 1, 1, 1), "conv(a, b, padding=1, strides=2)"),
        ((1, 5, 3), (2, 3, 3), (3,), 'conv(a, b, layout="channels_last")'),
    ],
)
def test_the_integer_product_gives_the_same(arguments):
    before = parse(*layer(*arguments))
    after = PostponeScales(before)
    products = [each for each in after["main"].bindings if each.op.name in ("matmul", "conv")]
    assert [each.result.type.dtype for each in products] == ["i32"]
    assert_same_results(before, after)
