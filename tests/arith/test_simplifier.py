"""The simplifier and the prover, against evaluation at every point of small loop nests."""

import random

import pytest
from support.expressions import FULL, evaluate, random_condition, random_index

from tensorglass.compiler.arith import Bounds, Var, apply, can_prove, const, simplify
from tensorglass.compiler.arith.expr import Const, Ramp, as_expr
from tensorglass.compiler.arith.polynomial import polynomial_of

i, j, m, n = map(Var, "ijmn")
lane = Ramp(4)
SEEDS = range(100 if FULL else 6)
STOPS = (ZeroDivisionError, IndexError)


def random_nest(rng):
    """Bounds for two loops and perhaps a fact, and some of the points that satisfy them."""
    outer = as_expr(rng.choice([1, 3, 4, 8, n, n * 2, (n + 3) // 4, n - 2, m * n]))
    inner = as_expr(rng.choice([1, 2, 4, 6, m, i + 1, n - i, apply("min", 4, n - i * 4)]))
    atoms = [i, j, m, n, *([lane] if rng.random() < 0.3 else [])]
    fact = random_condition(rng, atoms, rng.randrange(3)) if rng.random() < 0.6 else None
    points = []
    for _ in range(60):
        point = {n: rng.randrange(14), m: rng.randrange(6), lane: rng.randrange(4)}
        try:
            for var, extent in ((i, outer), (j, inner)):
                count = evaluate(extent, point)
                point[var] = rng.choice([range(count)[0], count - 1, rng.randrange(count)])
            if fact is None or evaluate(fact, point):
                points.append(point)
        except STOPS:
            continue
    return Bounds().within(i, outer).within(j, inner).assuming(fact), atoms, points


def defined_values(expr, points):
    for point in points:
        try:
            yield point, evaluate(expr, point)
        except STOPS:
            continue


@pytest.mark.parametrize("seed", SEEDS)
def test_simplifying_keeps_the_value(seed):
    rng = random.Random(seed)
    changed = 0
    for _ in range(25):
        bounds, atoms, points = random_nest(rng)
        for make in (random_index, random_condition) * 4:
            expr = make(rng, atoms, rng.randint(1, 3))
            simple = simplify(expr, bounds)
            changed += simple is not expr
            for point, value in defined_values(expr, points):
                assert evaluate(simple, point) == value, (expr, simple, bounds.extents, point)
    assert changed > 50


@pytest.mark.parametrize("seed", SEEDS)
def test_what_is_proved_is_true(seed):
    """Each claim is just false at some point, which is where a wrong proof would show."""
    rng = random.Random(seed)
    tried = 0
    for _ in range(25):
        bounds, atoms, points = random_nest(rng)
        for _ in range(8):
            expr = random_index(rng, atoms, 2) - random_index(rng, atoms, rng.randrange(3))
            values = [value for _, value in defined_values(expr, points)]
            if values:
                tried += 1
                lowest, highest = bounds.interval(polynomial_of(expr))
                assert lowest <= min(values) and max(values) <= highest, (expr, bounds.extents)
                assert not can_prove(expr > min(values), bounds), (expr, bounds.extents)
                assert not can_prove(expr < max(values), bounds), (expr, bounds.extents)
    assert tried > 50


NEST = Bounds().within(i, n).within(j, 4)


@pytest.mark.parametrize(
    ("expr", "expected"),
    [
        ((i + 1) * 4 - i, i * 3 + 4),
        ((i * 4 + j) // 4, i),
        ((i * 4 + j) % 4, j),
        ((i * 4 + j) // 32, i // 8),
        (i // 4 * 4 + i % 4, i),
        (i // 2 // 3, i // 6),
        (i % 12 % 4, i % 4),
        ((j * n + i) // n, j),
        (apply("min", i, n), i),
        (apply("checked", i, n), i),
        ((i * 8 + lane) // 4, i * 2),
        (apply("if_else", j < 4, i, n), i),
    ],
    ids=repr,
)
def test_normal_forms(expr, expected):
    assert simplify(expr, NEST) is expected


def test_proofs_with_symbolic_extents_and_facts():
    tiles = Bounds().within(i, n // 4).within(j, 4)
    assert can_prove(i * 4 + j < n, tiles)
    ragged = Bounds().within(i, (n + 3) // 4).within(j, 4)
    assert can_prove(i * 4 < n, ragged)
    assert not can_prove(i * 4 + j < n, ragged)
    assert can_prove(i * 4 + j < n, ragged.assuming(i * 4 + 4 <= n))


def test_floats_are_left_alone():
    product = const(float("inf"), "f32") * 0.0
    assert simplify(product) is product
    assert not isinstance(product, Const)
