"""Small tensors are followed at compile time exactly where their elements are certain."""

import numpy as np
import pytest
from support.operator_cases import m, n

import tensorglass as tg
from tensorglass.compiler.arith.dims import evaluate_dim
from tensorglass.compiler.ops.symbolic import SymbolicValues


def follow(expression):
    header = "@graph\ndef main(x: f32[n, m, 4], k: i64[1]):\n    s = shape_of(x)\n"
    module = tg.parse(f"{header}    return {expression}")
    values = SymbolicValues()
    for binding in module["main"].bindings:
        values.track(binding)
    return module, values.of(module["main"].results[0])


@pytest.mark.parametrize(
    ("expression", "elements"),
    [
        ("gather(s, -2)", m),
        ("concat(slice(s, starts=0, stops=2), i64([-1]))", [n, m, -1]),
        ("transpose(reshape(s, shape=(1, 3)))", [[n], [m], [4]]),
        ("divide(multiply(s, 6), 3)", [n * 2, m * 2, 8]),
        ("prod(s)", m * n * 4),
        ("prod(s, keepdims=True)", [m * n * 4]),
        ("where(equal(s, -1), 1, s)", [n, m, 4]),
        ("less(s, 0)", [False] * 3),
        ('cast(sqrt(cast(gather(s, 2), dtype="f32")), dtype="i8")', 2),
        ("add(arange(size=2), sizes(values=n))", [n, n + 1]),
    ],
    ids=str,
)
def test_known_elements_are_what_the_program_computes(expression, elements):
    module, known = follow(expression)
    assert known.tolist() == elements
    result = tg.interpret(module, np.zeros((2, 3, 4), np.float32), np.int64([0]))
    assert [evaluate_dim(dim, {n: 2, m: 3}) for dim in known.flat] == list(result.flat)


@pytest.mark.parametrize(
    "expression",
    [
        "add(s, k)",
        "equal(s, 1)",
        "divide(subtract(s, 5), 2)",  # rounds to zero, where sizes would round down
        "divide(s, 0)",
        "gather(s, 3)",
        "gather(s, s)",
        "multiply(s, 4611686018427387904)",  # may wrap around
        'cast(s, dtype="i8")',
        'cast(s, dtype="f32")',
        "arange(size=n)",
    ],
)
def test_uncertain_elements_are_unknown(expression):
    assert follow(expression)[1] is None
