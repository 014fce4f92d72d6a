"""The operations of the expression language, and the dtypes that each accepts."""

from dataclasses import dataclass

from tensorglass.runtime.core.dtypes import is_float

FLOATS = ("float",)
INTEGERS = ("integer",)
BOOLEANS = ("bool",)
NUMBERS = FLOATS + INTEGERS
ANYTHING = NUMBERS + BOOLEANS


@dataclass(frozen=True)
class ScalarOp:
    arity: int
    accepts: tuple[str, ...]


COMPARISONS = ("lt", "le", "eq", "ne")
MATH_FUNCTIONS = ("exp", "log", "sqrt", "tanh", "erf", "sin", "cos", "atan")
ROUNDINGS = ("floor", "ceil", "round")

# Both take (condition, if true, if false). `select` computes both sides. `if_else` computes only
# the chosen one, so it can guard a load that would otherwise be out of range.
CHOICES = ("select", "if_else")

# These fold the lanes of a vector into a scalar, with the operation that they map to.
LANE_REDUCTIONS = {f"reduce_{op}": op for op in ("add", "mul", "min", "max")}

SCALAR_OPS: dict[str, ScalarOp] = {
    # Integers wrap around. A NaN in `min` or `max` gives NaN. `round` takes halves to even.
    **dict.fromkeys(("add", "sub", "mul"), ScalarOp(2, NUMBERS)),
    **dict.fromkeys(("div", "pow", "fmod"), ScalarOp(2, FLOATS)),
    "bitwise_and": ScalarOp(2, INTEGERS),
    # `floordiv` and `mod` round down, as Python does. `truncdiv` rounds to zero, as C does.
    **dict.fromkeys(("floordiv", "mod", "truncdiv"), ScalarOp(2, INTEGERS)),
    **dict.fromkeys(("min", "max", *COMPARISONS), ScalarOp(2, ANYTHING)),
    **dict.fromkeys(("neg", "abs"), ScalarOp(1, NUMBERS)),
    **dict.fromkeys((*MATH_FUNCTIONS, *ROUNDINGS), ScalarOp(1, FLOATS)),
    # As in Python, the right side of `and` and `or` is computed only if it is needed.
    **dict.fromkeys(("and", "or"), ScalarOp(2, BOOLEANS)),
    "not": ScalarOp(1, BOOLEANS),
    **dict.fromkeys(CHOICES, ScalarOp(3, ANYTHING)),
    **dict.fromkeys(LANE_REDUCTIONS, ScalarOp(1, ANYTHING)),
    # checked(index, extent) is the index itself, but stops the program unless 0 <= index < extent.
    "checked": ScalarOp(2, INTEGERS),
}


def dtype_family(dtype: str) -> str:
    if dtype == "bool":
        return "bool"
    return "float" if is_float(dtype) else "integer"
