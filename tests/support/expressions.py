"""Random index expressions, and their values by plain Python."""

import operator
import os

from tensorglass.compiler.arith.expr import Apply, Const, Ramp, Var, apply, as_expr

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


def evaluate(expr, values):
    """The value in one lane. `values` gives each variable, and each ramp, its number."""
    match expr:
        case Const(value):
            return value
        case Var() | Ramp():
            return values[expr]
        case Apply("if_else", (condition, a, b)):
            return evaluate(a if evaluate(condition, values) else b, values)
        case Apply("and", (a, b)):
            return evaluate(a, values) and evaluate(b, values)
        case Apply("or", (a, b)):
            return evaluate(a, values) or evaluate(b, values)
    return _FUNCTIONS[expr.op](*(evaluate(operand, values) for operand in expr.operands))


def random_index(rng, atoms, depth):
    if depth == 0 or rng.random() < 0.1:
        return rng.choice(atoms) if rng.random() < 0.75 else as_expr(rng.randint(-3, 9))

    def part():
        return random_index(rng, atoms, depth - 1)

    number = rng.choice([1, 2, 2, 3, 4, 4, 6, 8, 12, -2])
    match rng.randrange(16):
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
    return apply(rng.choice(["neg", "abs"]), part())


def random_condition(rng, atoms, depth):
    if depth and rng.random() < 0.25:
        first, second = (random_condition(rng, atoms, depth - 1) for _ in range(2))
        return rng.choice([first & second, first | second, ~first])
    op = rng.choice(["lt", "lt", "le", "le", "eq", "ne"])
    return apply(op, random_index(rng, atoms, depth), random_index(rng, atoms, max(depth - 1, 0)))
