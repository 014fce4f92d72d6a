"""Apply identities that remove work, or trade it for cheaper work.

Before:                              After:
    a = multiply(x, 1.0)                 b = multiply(x, x)
    b = power(a, 2.0)                    c = multiply(b, 0.25)
    c = divide(b, 4.0)

Floats do not obey school algebra. `x * 0` is NaN if x is infinite, so is `x - x`, and `x + 0` turns
-0.0 into 0.0. Such rules are missing on purpose. Broadcasting is the other trap: a constant may
change the shape of the result, even where it changes no element.
"""

import numpy as np

from tensorglass.compiler import ops
from tensorglass.compiler.ir.graph import Binding, GraphFunction
from tensorglass.compiler.ir.operator import Operator, Term
from tensorglass.compiler.ir.values import Constant, Operand
from tensorglass.compiler.passes.infrastructure.decorators import graph_pass
from tensorglass.compiler.passes.rewriting.constants import derived_name
from tensorglass.compiler.passes.rewriting.patterns import Match, any_constant, wildcards
from tensorglass.compiler.passes.rewriting.rules import Rule, rewrite
from tensorglass.runtime.core.dtypes import is_float

x, y, inner, outer = wildcards("x", "y", "inner", "outer")
shape, axis, axes, value = wildcards("shape", "axis", "axes", "value")
divisor, factor, weights, bias = map(any_constant, ("divisor", "factor", "weights", "bias"))


def keeps_type(match: Match) -> bool:
    return bool(match[x].type == match.root.result.type)


def keeps_order(match: Match) -> bool:
    return list(match[axes]) == sorted(match[axes])


def moves_only_unit_axes(match: Match) -> bool:
    """Then no element moves in memory, and the transpose needs no kernel."""
    others = [axis for axis in match[axes] if match[x].type.shape[axis] != 1]
    return others == sorted(others)


def reshaped(match: Match) -> Term:
    return ops.reshape(match[x], shape=match.root.result.type.shape)


def one_transpose(match: Match) -> Term:
    return ops.transpose(match[x], axes=[match[inner][axis] for axis in match[outer]])


def one_pad(match: Match) -> Term:
    pairs = zip(match[inner], match[outer], strict=True)
    widths = [(first[0] + second[0], first[1] + second[1]) for first, second in pairs]
    return ops.pad(match[x], widths=widths, value=match[value])


def scale_first(match: Match) -> Term | None:
    """Before an index map, a scale can be the epilogue of whatever made the elements."""
    moving = next(filter(None, map(match.graph.producer, match.root.args)))
    if match[factor].type.rank > 0 or any(map(match.has_other_users, match.inner_calls)):
        return None
    assert isinstance(moving.op, Operator)
    return moving.op(ops.multiply(match[x], match[factor]), **moving.attrs)


def reshape_first(match: Match) -> Term | None:
    """Exporters flatten the rows for a layer, and the reshape back would cut off its epilogue."""
    *rows, columns = match.root.result.type.shape or (1,)
    w, b = match[weights], match[bias]
    is_layer = match[x].type.rank == w.type.rank == 2 and b.type.rank <= 1
    if not is_layer or len(rows) < 2 or columns != w.type.shape[1]:
        return None
    if any(map(match.has_other_users, match.inner_calls)):
        return None
    return ops.add(ops.matmul(ops.reshape(match[x], shape=(*rows, w.type.shape[0])), w), b)


def field_itself(match: Match) -> Term | None:
    maker = match.graph.producer(match[x])
    is_known = maker is not None and maker.op is ops.make_tuple
    return maker.args[match.root.attrs["index"]] if maker and is_known else None


TRANSPOSE_RULES = (
    Rule("identity-transpose", ops.transpose(x, axes), x, when=keeps_order),
    Rule("merge-transposes", ops.transpose(ops.transpose(x, inner), outer), one_transpose),
    Rule("transpose-as-reshape", ops.transpose(x, axes), reshaped, when=moves_only_unit_axes),
    Rule("identity-reshape", ops.reshape(x), x, when=keeps_type),
    Rule("merge-reshapes", ops.reshape(ops.reshape(x)), reshaped),
)

RULES = (
    *TRANSPOSE_RULES,
    Rule("multiply-by-one", ops.multiply(x, 1), x),
    Rule("divide-by-one", ops.divide(x, 1), x),
    Rule("subtract-zero", ops.subtract(x, 0), x),
    # Among floats, it is -0.0 that changes nothing. Integers have only the one zero.
    Rule("add-zero", ops.add(x, -0.0), x),
    Rule("double-negation", ops.negative(ops.negative(x)), x),
    Rule("double-not", ops.logical_not(ops.logical_not(x)), x),
    Rule("double-relu", ops.relu(ops.relu(x)), ops.relu(x)),
    Rule("where-true", ops.where(True, x, y), x, when=keeps_type),
    Rule("where-false", ops.where(False, y, x), x, when=keeps_type),
    Rule("power-one", ops.power(x, 1), x),
    Rule("power-two", ops.power(x, 2), ops.multiply(x, x)),
    Rule("power-three", ops.power(x, 3), ops.multiply(ops.multiply(x, x), x)),
    Rule("power-half", ops.power(x, 0.5), ops.sqrt(x)),  # NumPy too gives NaN for -inf
    Rule("power-minus-one", ops.power(x, -1), ops.divide(1, x)),
    Rule("identity-cast", ops.cast(x), x, when=keeps_type),
    Rule("identity-slice", ops.slice(x), x, when=keeps_type),
    Rule("identity-pad", ops.pad(x, value=value), x, when=keeps_type),
    Rule("identity-broadcast", ops.broadcast_to(x), x, when=keeps_type),
    Rule("identity-match-shape", ops.match_shape(x), x, when=keeps_type),
    Rule("field-of-tuple", ops.tuple_item(x), field_itself),
    Rule("concat-of-one", ops.concat(x, axis=axis), x),
    Rule("scale-first", ops.multiply(ops.transpose(x), factor), scale_first),
    Rule("scale-first", ops.multiply(ops.reshape(x), factor), scale_first),
    Rule("reshape-first", ops.reshape(ops.add(ops.matmul(x, weights), bias)), reshape_first),
    Rule("merge-pads", ops.pad(ops.pad(x, inner, value), outer, value), one_pad),
    Rule(
        "merge-broadcasts", ops.broadcast_to(ops.broadcast_to(x), shape), ops.broadcast_to(x, shape)
    ),
)


def division_rule(function: GraphFunction) -> Rule:
    """Multiplying is several times faster than dividing, but may be off in the last bit.

    That matters only where something later rounds or compares: floor(49 * (1 / 49)) is 0.
    There, we take only the divisors whose reciprocals are exact, the powers of two.
    """
    needs_every_bit: set[Operand] = set()
    for binding in reversed(function.bindings):
        if _has_steps(binding) or not needs_every_bit.isdisjoint(binding.results):
            needs_every_bit.update(binding.args)

    def by_reciprocal(match: Match) -> Term | None:
        constant: Constant = match[divisor]
        if constant.type.dtype not in ("f32", "f64"):  # a half's reciprocal is too coarse
            return None
        magnitude = np.abs(constant.data)
        tiny = np.finfo(magnitude.dtype).tiny
        # Outside this range, the reciprocal would overflow or lose bits.
        if not np.all((tiny <= magnitude) & (magnitude <= 1 / tiny)):
            return None
        if match.root.result in needs_every_bit and not np.all(np.frexp(magnitude)[0] == 0.5):
            return None
        reciprocal = Constant(derived_name(constant, "reciprocal"), np.reciprocal(constant.data))
        return ops.multiply(match[x], reciprocal)

    return Rule("divide-as-multiply", ops.divide(x, divisor), by_reciprocal)


def _has_steps(binding: Binding) -> bool:
    """Whether the tiniest change in its input might make its result jump."""
    op = binding.op
    if not isinstance(op, Operator) or not op.is_trusted or op is ops.call_external:
        return True
    return op in (ops.floor, ops.ceil, ops.round) or not is_float(binding.result.type.dtype)


@graph_pass(opt_level=1)
def SimplifyAlgebra(function: GraphFunction) -> GraphFunction:
    """Apply identities that remove work, or trade it for cheaper work."""
    return rewrite(function, (*RULES, division_rule(function)))
