"""Random index expressions, and their values by plain Python."""

import operator
import os
from math import prod

from tensorglass.compiler.arith.expr import (
    Apply,
    Cast,
    Const,
    Load,
    Ramp,
    Var,
    apply,
    as_expr,
    cast,
)

FULL = os.environ.get("TENSORGLASS_TEST_FULL") == "1"


def _truncdiv(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _checked(index, extent):
    if not 0 <= index < extent:
        raise IndexError
    return index


_FUNCTIONS = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "floordiv", "mod", "neg")},
    **{name: getattr(operator, name) for name in ("lt", "le", "eq", "ne")},
    "min": min,
    "max": max,
    "abs": abs,
    "not": operator.not_,
    "truncdiv": _truncdiv,
    "checked": _checked,
    "select": lambda condition, a, b: a if condition else b,
}
_FOLDS = {"reduce_add": sum, "reduce_mul": prod, "reduce_min": min, "reduce_max": max}
_WRAPPING = {"i8": range(-128, 128), "u8": range(256)}


def _wrapped(value, dtype):
    numbers = _WRAPPING.get(dtype)
    return value if numbers is None else numbers[(value - numbers.start) % len(numbers)]


def evaluate(expr, values):
    """The value in one lane. `values` gives each variable, load and ramp its number."""
    match expr:
        case Const(value):
            return value
        case Var() | Ramp() | Load():
            return values[expr]
        case Cast(value, dtype):
            return _wrapped(evaluate(value, values), dtype)
        case Apply(op, (vector,)) if op in _FOLDS:
            lanes = ({**values, Ramp(vector.lanes): lane} for lane in range(vector.lanes))
            return _FOLDS[op]([evaluate(vector, each) for each in lanes])
        case Apply("if_else", (condition, a, b)):
            return evaluate(a if evaluate(condition, values) else b, values)
        case Apply("and", (a, b)):
            return evaluate(a, values) and evaluate(b, values)
        case Apply("or", (a, b)):
            return evaluate(a, values) or evaluate(b, values)
    operands = (evaluate(operand, values) for operand in expr.operands)
    return _wrapped(_FUNCTIONS[expr.op](*operands), expr.dtype)


def random_index(rng, atoms, depth):
    if depth == 0 or rng.random() < 0.1:
        return rng.choice(atoms) if rng.random() < 0.75 else as_expr(rng.randint(-3, 9))

    def part():
        return random_index(rng, atoms, depth - 1)

    number = rng.choice([1, 2, 2, 3, 4, 4, 6, 8, 12, -2])
    match rng.randrange(22):
        case 0 | 1:
            return part() * number + part()
        case 2 | 3:
            return apply(rng.choice(["add", "sub"]), part(), part())
        case 4:
            return part() * rng.choice(atoms)
        case 5 | 6 | 7 | 8:
            return apply(rng.choice(["floordiv", "mod"]), part(), number)
        case 9:
            return apply(rng.choice(["floordiv", "mod"]), part(), rng.choice([*atoms, part()]))
        case 10 | 11:
            return apply(rng.choice(["min", "max"]), part(), part())
        case 12:
            value, divisor = part(), rng.choice([number, *atoms])
            return value // divisor * divisor + value % divisor
        case 13:
            condition = random_condition(rng, atoms, depth - 1)
            return apply(rng.choice(["select", "if_else"]), condition, part(), part())
        case 14:
            return apply(rng.choice(["truncdiv", "checked"]), part(), part())
        case 15:
            return cast(_random_wrapping(rng, part()), "index")
        case 16:  # the size after two slices
            op = rng.choice(["min", "max"])
            return apply(op, apply(op, part(), rng.randint(-2, 4)) - number, rng.randint(-2, 4))
        case 17 | 18:  # the digits of a fused loop
            inner = apply(rng.choice(["floordiv", "mod"]), part(), rng.choice([number * 2, 6, 12]))
            return apply(rng.choice(["floordiv", "mod"]), inner, number)
        case 19:
            position = rng.choice(atoms) * number + rng.choice(atoms) + rng.randint(-2, 2)
            return apply(rng.choice(["floordiv", "mod"]), position, number * 2)
        case 20 if vectors := [atom for atom in atoms if atom.lanes > 1]:
            vector = apply(rng.choice(["min", "max", "floordiv"]), vectors[0], part())
            return apply(rng.choice(["reduce_add", "reduce_max"]), vector)
    return apply(rng.choice(["neg", "abs"]), part())


def _random_wrapping(rng, index):
    """Algebra would simplify each of these, and be wrong where the numbers wrap around."""
    x = cast(index * 37, rng.choice(["i8", "u8", "i64"]))
    step = rng.choice([4, 100])
    is_larger = apply("select", x < x + step, x, x - x)
    return rng.choice([x, x * step // step, apply("max", x, x + step), (x + step) % 5, is_larger])


def random_condition(rng, atoms, depth):
    if depth and rng.random() < 0.25:
        first, second = (random_condition(rng, atoms, depth - 1) for _ in range(2))
        return rng.choice([first & second, first | second, ~first])
    op = rng.choice(["lt", "lt", "le", "le", "eq", "ne"])
    if rng.random() < 0.3:  # as in the guard of a tile
        sides = [rng.choice(atoms) * rng.choice([1, 2, 4]), rng.choice([*atoms, 1, 2, 5, 6])]
        test = apply(op, *rng.sample(sides, 2))
        return ~test if rng.random() < 0.3 else test
    return apply(op, random_index(rng, atoms, depth), random_index(rng, atoms, max(depth - 1, 0)))
