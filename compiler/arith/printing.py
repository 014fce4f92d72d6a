"""Expressions as Python source, with only the brackets that are needed to read them back."""

from collections.abc import Sequence

import numpy as np

from tensorglass.compiler.arith.expr import Apply, Cast, Const, Expr, Load, Ramp, Var
from tensorglass.compiler.arith.scalar_ops import COMPARISONS
from tensorglass.runtime.core.dtypes import INDEX

# Python's precedence levels, loosest first.
_CHOICE, _OR, _AND, _NOT, _COMPARE, _SUM, _PRODUCT, _SIGN, _ATOM = range(9)

INFIX = {
    "or": ("or", _OR),
    "and": ("and", _AND),
    "lt": ("<", _COMPARE),
    "le": ("<=", _COMPARE),
    "eq": ("==", _COMPARE),
    "ne": ("!=", _COMPARE),
    "add": ("+", _SUM),
    "sub": ("-", _SUM),
    "mul": ("*", _PRODUCT),
    "div": ("/", _PRODUCT),
    "floordiv": ("//", _PRODUCT),
    "mod": ("%", _PRODUCT),
}


def format_expr(expr: Expr, at_least: int = _CHOICE) -> str:
    """Print `expr`, in brackets if it binds more loosely than `at_least`."""
    text, precedence = _format(expr)
    return text if precedence >= at_least else f"({text})"


def format_element(name: str, rank: int, indices: Sequence[Expr]) -> str:
    """An element of a buffer: `x[i, j]`, `x.flat[i]`, or the bare name of a scalar."""
    if not indices:
        return name
    listed = ", ".join(map(format_expr, indices))
    return f"{name}[{listed}]" if len(indices) == rank else f"{name}.flat[{listed}]"


def _format(expr: Expr) -> tuple[str, int]:
    match expr:
        case Const(value, dtype):
            return _format_constant(value, dtype), _ATOM
        case Var(name):
            return name, _ATOM
        case Ramp(lanes):
            return f"ramp({lanes})", _ATOM
        case Cast(value, dtype):
            return f"{dtype}({format_expr(value)})", _ATOM
        case Load(buffer, indices):
            return format_element(buffer.name, buffer.rank, indices), _ATOM
        case Apply(op, (left, right)) if op in INFIX:
            symbol, level = INFIX[op]
            # Python would read `a < b == c` as a chain, so comparisons never nest bare.
            left_text = format_expr(left, level + 1 if op in COMPARISONS else level)
            return f"{left_text} {symbol} {format_expr(right, level + 1)}", level
        case Apply("not", (operand,)):
            return f"not {format_expr(operand, _NOT)}", _NOT
        case Apply("neg", (operand,)) if not isinstance(operand, Const):
            return f"-{format_expr(operand, _ATOM)}", _SIGN
        case Apply("if_else", (condition, if_true, if_false)):
            chosen, test = format_expr(if_true, _OR), format_expr(condition, _OR)
            return f"{chosen} if {test} else {format_expr(if_false)}", _CHOICE
        case Apply(op, operands):
            return f"{op}({', '.join(map(format_expr, operands))})", _ATOM
    return repr(expr), _ATOM


def _format_constant(value: float, dtype: str) -> str:
    if dtype == "f32":
        return format_f32(value)
    return repr(value) if dtype in (INDEX, "bool") else f"{dtype}({value!r})"


def format_f32(value: float) -> str:
    """The shortest digits that read back as this value."""
    shortest = str(np.float32(value))
    # Python reads them as an f64 first, and on rare occasions rounding twice goes astray.
    return shortest if float(np.float32(float(shortest))) == value else repr(value)
