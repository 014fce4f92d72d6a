"""What people may write beyond what the printer does, and what each form means."""

import textwrap

import numpy as np
import pytest

import tensorglass as tg

X = np.array([[1, -2, 3], [-4, 5, 0.5]], np.float32)


def body_of(text):
    return textwrap.dedent("\n".join(str(tg.parse(text)).splitlines()[4:]))


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("x * 2 + 1", X * 2 + 1),
        ("1 / x - -x", 1 / X + X),
        ("x ** 2 * (1 / 8) * 2 ** -1", X**2 / 16),
        ("x @ transpose(x)", X @ X.T),
        ("where((x > 0) & ~(x >= 3) | (x == -2), x, 0)", [[1, -2, 0], [0, 0, 0.5]]),
        ("x != 3", X != 3),
        ("sum(x, 1, True)", X.sum(1, keepdims=True)),
        ("concat([x, x], 1)", np.concatenate([X, X], 1)),
        ("reshape(x, (x.shape[1], n))", X.reshape(3, 2)),
        ("reshape(x, [-1]) / x.shape[-1]", X.ravel() / 3),
        ("i32(x) + cast(x, i32)", X.astype(np.int32) * 2),
        ("tg.ops.relu(x) + f32([1, 2, 3])", np.maximum(X, 0) + np.arange(1, 4)),
    ],
)
def test_graph_expressions(source, expected):
    module = tg.parse(f"@graph\ndef main(x: f32[n, 3]):\n    return {source}")
    np.testing.assert_allclose(tg.interpret(module, X), expected, rtol=1e-6)


def test_names_can_be_assigned_again_and_made_up_names_keep_clear():
    assert body_of('''
        @graph
        def main(x: f32[4]):
            """A docstring."""
            half = 0.5
            x = exp(relu(x))
            x *= half
            relu = x
            a, b = relu, -x
            a, b = b, a
            return a, b
    ''') == textwrap.dedent("""\
        relu_1: f32[4] = relu(x)
        x_1: f32[4] = exp(relu_1)
        x_2: f32[4] = multiply(x_1, f32(0.5))
        b: f32[4] = negative(x_2)
        return b, x_2""")


def test_functions_may_come_in_any_order():
    module = tg.parse("""
        @graph
        def main(x: f32[n, 3]):
            return twice(twice(x, 2), 3)

        @graph
        def twice(x: f32[rows, columns], factor: f32):
            return x * factor
    """)
    assert list(module.functions) == ["main", "twice"]
    np.testing.assert_array_equal(tg.interpret(module, X), X * 6)


def test_kernel_variables_and_ranges():
    assert body_of("""
        @kernel
        def k(x: f64[n], y: Out[f64[n]]):
            for i in range(1, n, 2):
                tenth = 0.1
                before = i - 1
                total: f64 = 0
                total += x[before] ** 2 * tenth
                y[i] = total if 0 < i <= 5 else 1 / 3
            for i in range(x.shape[0] - 1, -1, -1):
                before = i
                before -= 1
                y[i] *= f64(before)
    """) == textwrap.dedent("""\
        for i in range(n // 2):
            total = alloc(f64[()])
            total = f64(0.0)
            total = total + pow(x[i * 2 + 1 - 1], f64(2.0)) * f64(0.1)
            y[i * 2 + 1] = total if 0 < i * 2 + 1 and i * 2 + 1 <= 5 else f64(1.0) / f64(3.0)
        for i in range(n):
            before = alloc(index[()])
            before = n - i - 1
            before = before - 1
            y[n - i - 1] = y[n - i - 1] * f64(before)""")


@pytest.mark.parametrize("limits", [(2, 9), (9, 2), (1, 10, 3), (9, 0, -4), (3, 3, -1), (0, 1, 5)])
def test_ranges_count_as_python_does(limits):
    step = limits[2] if len(limits) == 3 else 1
    module = tg.parse(f"""
        @kernel
        def main(ends: i32[2], digits: Out[i64[()]]):
            digits = 0
            start = ends[0]
            for i in range(start, ends[1], {step}):
                start = 0
                digits = digits * 10 + i64(i)
    """)
    expected = int("0" + "".join(map(str, range(*limits))))
    assert tg.interpret(module, np.array(limits[:2], np.int32)) == expected


CLEAN = "@graph\ndef main(é: f32[n]):\n    größe = exp(é) + relu(é)\n\n    return größe\n"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("    ", "\t"),
        "\n# a comment\n" + textwrap.indent(CLEAN, "  ") + "  ",
        textwrap.indent(CLEAN, "\t").rstrip(),
    ],
)
def test_text_as_people_save_it(text):
    module = tg.parse(text, source_name="my model.tgir")
    assert str(module) == str(tg.parse(CLEAN))
    [span] = module["main"].bindings[1].origins
    assert span.source == "my model.tgir"
    assert span.text == text.splitlines()[span.line - 1]
    assert span.text[span.column : span.end_column] == "relu(é)"
