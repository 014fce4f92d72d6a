"""The passes that know about whole layers: recognising, decomposing, folding and padding them."""

import numpy as np
import pytest
from support.check_pass import assert_same_results, check_pass, main, parse, random_weights

from tensorglass.compiler.passes import Decompose, FoldBatchNorm, RecognizePatterns, SeparatePadding

ROWS = "x: f32[n, 4, 8]"
IMAGE = "x: f32[n, 4, 6, 6]"
LAYER_NORM = """
    m = mean(x, axes=2, keepdims=True); d = subtract(x, m); p = power(d, 2.0)
    v = mean(p, axes=2, keepdims=True); e = add(v, 1e-5); s = sqrt(e); y = divide(d, s)
    return y
"""


@pytest.mark.parametrize(
    "edit",
    [
        ("", ""),
        ("power(d, 2.0)", "multiply(d, d)"),
        ("add(v, 1e-5)", "add(f32([1e-5]), v)"),
        ("divide(d, s)", "multiply(divide(1.0, s), d)"),
    ],
)
def test_a_spelled_out_layer_norm_is_recognised(edit):
    expected = main(ROWS, "y = normalize(x, axes=2, epsilon=1e-5); return y")
    before = main(ROWS, LAYER_NORM.replace(*edit))
    record = check_pass(RecognizePatterns, before, expected, special=True)
    assert {span.line for span in record.after["main"].bindings[0].origins} == set(range(3, 10))


@pytest.mark.parametrize(
    "edit",
    [
        ("mean(p, axes=2", "mean(p, axes=1"),
        ("2.0", "4.0"),
        ("1e-5", "-1e-5"),
        ("1e-5", "f32([[0.1], [0.2], [0.3], [0.4]])"),
        ("1e-5", "f32([[[[0.1]]]])"),
        ("divide(d, s)", "divide(x, s)"),
        ("return y", "return y, v"),
    ],
)
def test_what_is_nearly_a_layer_norm_stays(edit):
    check_pass(RecognizePatterns, main(ROWS, LAYER_NORM.replace(*edit)))


def test_a_spelled_out_softmax_is_recognised():
    body = """
        e = exp(subtract(x, max(x, axes=1, keepdims=True)))
        y = divide(e, sum(e, axes={}, keepdims=True)); return y
    """
    expected = main(ROWS, "y = softmax(x, axis=1); return y")
    check_pass(RecognizePatterns, main(ROWS, body.format(1)), expected, special=True)
    check_pass(RecognizePatterns, main(ROWS, body.format(2)))
    check_pass(RecognizePatterns, main(ROWS, body.format((1, 2))))


def test_a_spelled_out_log_softmax_is_recognised():
    body = """
        s = subtract(x, max(x, axes=1, keepdims=True))
        y = subtract(s, log(sum(exp(s), axes={}, keepdims=True))); return y
    """
    expected = main(ROWS, "y = log_softmax(x, axis=1); return y")
    check_pass(RecognizePatterns, main(ROWS, body.format(1)), expected, special=True)
    check_pass(RecognizePatterns, main(ROWS, body.format(2)))


def test_a_composite_is_written_out():
    expected = (
        "negative = negative(x); exp = exp(negative); add = add(exp, 1.0); y = divide(1.0, add)"
    )
    before = main(ROWS, "y = sigmoid(x); return y")
    check_pass(Decompose, before, main(ROWS, f"{expected}; return y"), special=True)


@pytest.mark.parametrize(
    "call",
    [
        "gelu(x)",
        "mean(x, axes=0)",
        "log_softmax(x)",
        "shape_of(x)",
        "average_pool(x, window=3, padding=1)",
        "layer_norm(x, 2.0, 3.0)",
        'batch_norm(x, const("c"), const("c"), const("c"), const("c"))',
    ],
)
def test_only_primitives_are_left(call):
    module = parse(main(IMAGE, f"return {call}"), random_weights(c=(4,)))
    result = Decompose(module)
    assert all(binding.op.compute for binding in result["main"].bindings)
    assert_same_results(module, result)


WEIGHTS = {
    **random_weights(w=(10, 4, 3, 3), grouped=(10, 2, 3, 3), last=(3, 3, 6, 10), dense=(6, 10)),
    **random_weights(g=(10,), b=(10,), m=(10,), v=(10,), channel=(10, 1, 1), row=(4,), vector=(6,)),
    "infinite": np.full((10, 1, 1), np.inf, np.float32),
}
NORM = 'batch_norm(a, const("g"), const("b"), const("m"), const("v"), epsilon=0.1)'
CONV = 'conv(x, const("w"))'


@pytest.mark.parametrize(
    ("before", "expected"),
    [
        (
            f"a = {CONV}; y = {NORM}",
            'conv = conv(x, const("w.scaled")); y = add(conv, const("b.shift"))',
        ),
        (
            f'c = conv(x, const("grouped"), groups=2); a = add(const("channel"), c); y = {NORM}',
            'conv = conv(x, const("grouped.scaled"), groups=2);'
            'y = add(conv, const("channel.scaled.shifted"))',
        ),
        (
            'a = conv(x, const("last"), layout="channels_last"); y = multiply(a, const("g"))',
            'y = conv(x, const("last.scaled"), layout="channels_last")',
        ),
        (
            'a = matmul(x, const("dense")); y = multiply(-2.0, a)',
            'y = matmul(x, const("dense.scaled"))',
        ),
        (
            'a = matmul(x, const("dense")); c = subtract(a, const("m")); y = subtract(c, 1.0)',
            'a = matmul(x, const("dense")); y = add(a, const("m.negative.shifted"))',
        ),
    ],
)
def test_scales_and_shifts_fold_into_the_layer(before, expected):
    texts = (main(IMAGE, f"{body}; return y") for body in (before, expected))
    check_pass(FoldBatchNorm, *texts, WEIGHTS)


@pytest.mark.parametrize(
    "body",
    [
        f'a = {CONV}; return multiply(a, const("row"))',
        f'a = {CONV}; return multiply(a, const("channel")), a',
        f'a = {CONV}; return multiply(a, const("infinite"))',
        f'a = {CONV}; return multiply(a, 2.0), conv(exp(x), const("w"))',
        f"a = {CONV}; return multiply(a, f32([[[[[2.0]]]]]))",
        f"a = {CONV}; return multiply(relu(a), 2.0)",
        f"a = add({CONV}, 1.0); return multiply(a, 2.0), a",
        'return multiply(matmul(x, const("vector")), const("vector"))',
        "return multiply(matmul(x, x), 2.0)",
    ],
)
def test_what_cannot_fold_stays(body):
    check_pass(FoldBatchNorm, main(IMAGE, body), None, WEIGHTS)


@pytest.mark.parametrize(
    ("layer", "widths"),
    [
        ('const("w"), strides=2', "(0, 0), (0, 0), (1, 2), (0, 1)"),
        ('const("last"), layout="channels_last"', "(0, 0), (1, 2), (0, 1), (0, 0)"),
    ],
)
def test_padding_is_separated(layer, widths):
    before = main(IMAGE, f"y = conv(x, {layer}, padding=((1, 2), (0, 1))); return y")
    expected = main(IMAGE, f"pad = pad(x, widths=({widths})); y = conv(pad, {layer}); return y")
    check_pass(SeparatePadding, before, expected, WEIGHTS)
