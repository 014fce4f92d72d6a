"""The simplifier and the prover, against evaluation at points of small loop nests."""

import ast
import inspect
import random
import sys
from operator import sub

import pytest
from support.expressions import FULL, evaluate, random_condition, random_index
from support.mistakes import plant

from tensorglass.compiler.arith import (
    Bounds,
    Var,
    apply,
    bounds,
    can_prove,
    const,
    division,
    simplifier,
    simplify,
)
from tensorglass.compiler.arith.buffer import Buffer
from tensorglass.compiler.arith.expr import Const, Ramp, as_expr, cast
from tensorglass.compiler.arith.polynomial import polynomial_of

i, j, m, n = map(Var, "ijmn")
lane = Ramp(4)
data = Buffer("data", (), "index")[()]  # It may be negative, and may change at any time.
QUICK_SEEDS = range(4)
SEEDS = range(150) if FULL else QUICK_SEEDS
STOPS = (ZeroDivisionError, IndexError)


def random_nest(rng):
    """Bounds for two loops and perhaps a fact, and some of the points that satisfy them."""
    outer = as_expr(rng.choice([1, 3, 4, 8, n, n * 2, (n + 3) // 4, n - 2, m * n, data + 3]))
    inner = as_expr(rng.choice([1, 2, 4, 6, m, i + 1, n - i, apply("min", 4, n - i * 4)]))
    atoms = [i, j, m, n, *([lane] if rng.random() < 0.3 else [])]
    atoms += [data] if outer.reads_memory or rng.random() < 0.2 else []
    fact = random_condition(rng, atoms, rng.randrange(3)) if rng.random() < 0.6 else None
    points = []
    for _ in range(30):
        point = {n: rng.randrange(14), m: rng.randrange(6), lane: rng.randrange(4)}
        point[data] = rng.randint(-9, 9)
        try:
            for var, extent in ((i, outer), (j, inner)):
                count = evaluate(extent, point)
                point[var] = rng.choice([range(count)[0], count - 1, rng.randrange(count)])
            if fact is None or evaluate(fact, point):
                points.append(point | {data: rng.randint(-9, 9)})
        except STOPS:
            continue
    return Bounds().within(i, outer).within(j, inner).assuming(fact), atoms, points


def defined_values(expr, points):
    for point in points:
        try:
            yield point, evaluate(expr, point)
        except STOPS:
            continue


def check_simplifying(seed):
    rng = random.Random(seed)
    changed = 0
    for _ in range(25):
        known, atoms, points = random_nest(rng)
        for make in (random_index, random_condition) * 4:
            expr = make(rng, atoms, rng.randint(1, 3))
            simple = simplify(expr, known)
            changed += simple is not expr
            for point, value in defined_values(expr, points):
                assert evaluate(simple, point) == value, (expr, simple, known.extents, point)
    return changed


def check_proofs(seed):
    """Each claim is just false at some point, which is where a wrong proof would show."""
    rng = random.Random(seed)
    tried = 0
    for _ in range(25):
        known, atoms, points = random_nest(rng)
        sides = [random_index(rng, atoms, rng.randrange(3)) for _ in range(12)]
        # What the facts say, and their variables, are what a proof is most likely to overstate.
        at_stake = [*atoms, *(fact.to_expr() for fact in known.facts)]
        for expr in (*map(sub, sides[:6], sides[6:]), *at_stake):
            values = [value for _, value in defined_values(expr, points)]
            if values:
                tried += 1
                least, most, claim = min(values), max(values), (expr, known.extents)
                lowest, highest = known.interval(polynomial_of(expr))
                assert lowest <= least and most <= highest, claim
                assert not can_prove(expr > least, known), claim
                assert not can_prove(expr < most, known), claim
    return tried


@pytest.mark.parametrize("seed", SEEDS)
def test_simplifying_keeps_the_value(seed):
    assert check_simplifying(seed) > 50


@pytest.mark.parametrize("seed", SEEDS)
def test_what_is_proved_is_true(seed):
    assert check_proofs(seed) > 50


@pytest.fixture
def nothing_remembered():
    caches = [each for each in vars(simplifier).values() if hasattr(each, "cache_clear")]
    for each in caches:
        each.cache_clear()
    yield
    for each in caches:
        each.cache_clear()


def test_the_random_expressions_reach_every_rule(nothing_remembered):
    """A new rule fails this until `random_index` makes what it matches."""
    waiting = {
        (module.__file__, node.lineno)
        for module in (simplifier, division, bounds)
        for function in ast.walk(ast.parse(inspect.getsource(module)))
        if isinstance(function, ast.FunctionDef)
        for node in ast.walk(function)
        if isinstance(node, ast.Return | ast.Assign)
    }
    files, tracer = {file for file, _ in waiting}, sys.gettrace()

    def note(frame, event, argument):
        waiting.discard((frame.f_code.co_filename, frame.f_lineno))
        return note

    sys.settrace(lambda frame, *_: note if frame.f_code.co_filename in files else None)
    try:
        for seed in QUICK_SEEDS:
            if waiting:
                check_simplifying(seed)
                check_proofs(seed)
    finally:
        sys.settrace(tracer)
    assert not waiting


# A seed to start the search from; then a function, some of its text, and a mistake in its place.
MISTAKES = {
    "division rounds to zero": (
        1,
        division,
        "_opaque",
        "divmod(value.offset, divisor.offset)",
        "int(value.offset / divisor.offset), value.offset % divisor.offset",
    ),
    "a remainder may be negative": (
        0,
        division,
        "divide",
        "bounds.is_below(rest, divisor)",
        "bounds.is_nonnegative(divisor - rest - 1)",
    ),
    "low digits may carry": (
        2,
        division,
        "_divide_by_number",
        "constant(step))",
        "constant(step + 1))",
    ),
    "any remainder divides": (
        1,
        division,
        "_divide_by_number",
        "first % divisor == 0",
        "first >= divisor",
    ),
    "truncdiv of any sign": (0, simplifier, "_atom", 'op != "truncdiv" or', "True or"),
    "narrow casts cancel": (0, simplifier, "_atom", 'Cast(size, "i64")', "Cast(size)"),
    "bytes do not wrap": (
        1,
        simplifier,
        "_simplified",
        "expr.dtype != INDEX",
        'expr.dtype == "bool"',
    ),
    "not < is >": (1, bounds, "inequalities", "gap * -1 - 1 if", 'gap * -1 - 1 - (op == "lt") if'),
    "a fact is tightened too far": (
        0,
        bounds,
        "_tightened",
        "value // factor",
        "value // factor - (not monomial and value % factor > 0)",
    ),
    "data never changes": (3, Bounds, "assuming", "if not part.reads_memory", ""),
    "an extent is read again": (0, Bounds, "within", "if limit.reads_memory", "if False"),
    "a fold may lose lanes": (
        0,
        simplifier,
        "_with_simple_operands",
        "simple.lanes == expr.operands[0].lanes",
        "True",
    ),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_planted_mistake_is_caught(mistake, monkeypatch, nothing_remembered):
    first, *change = MISTAKES[mistake]
    plant(monkeypatch, *change)
    with pytest.raises(AssertionError):
        for seed in range(first, first + 30):
            check_simplifying(seed)
            check_proofs(seed)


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


@pytest.mark.parametrize("dtype", ["i8", "u8", "i32", "i64"])
def test_integers_that_wrap_are_left_alone(dtype):
    x = cast(n, dtype)
    for expr in (x * 4 // 4, x + 1 - x, x < x + 1, apply("max", x, x + 1)):
        assert simplify(expr) is expr


def test_a_division_by_data_stays_since_that_may_be_zero():
    expr = as_expr(0) // apply("max", data, 0)
    assert simplify(expr) is expr
