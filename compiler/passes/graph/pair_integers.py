"""Multiply narrow integers in pairs, as the processor can.

Before:                                     After:
    a = cast(x, dtype="i32")                    y = matmul_pairs(x, const("w.paired"))
    y = matmul(a, const("w"))

If x is an i16 and the weights fit one, a vector holds twice as many of them, and one instruction
does twice as many products. The sums are still those of i32, so no result changes. The weights
are stored as i8 where their values allow it.

Runs once the weights are plain constants, with their zero points already subtracted.
"""

import numpy as np

from tensorglass.compiler import ops
from tensorglass.compiler.ir.graph import GraphFunction
from tensorglass.compiler.ir.operator import Term
from tensorglass.compiler.ir.values import Constant
from tensorglass.compiler.ops.pairs import pair_rows
from tensorglass.compiler.passes.infrastructure.decorators import graph_pass
from tensorglass.compiler.passes.rewriting.constants import derived_name
from tensorglass.compiler.passes.rewriting.patterns import Match, any_constant, wildcard
from tensorglass.compiler.passes.rewriting.rules import Rule, rewrite
from tensorglass.runtime.core.dtypes import Array

x, weights = wildcard("x"), any_constant("weights")


def narrowest(data: Array) -> Array | None:
    for dtype in (np.int8, np.int16):
        narrow = data.astype(dtype)
        if np.array_equal(narrow, data):
            return narrow
    return None


def in_pairs(match: Match) -> Term | None:
    left, w = match[x], match[weights]
    if left.type.dtype not in ("i8", "u8", "i16") or w.type.rank != 2 or w.data.size == 0:
        return None
    narrow = narrowest(w.data)
    if narrow is None:
        return None
    if left.type.dtype != "i16":
        left = ops.cast(left, dtype="i16")
    if len(narrow) % 2:  # the last step of the sum gets a zero for its partner
        narrow = np.pad(narrow, ((0, 1), (0, 0)))
        left = ops.pad(left, widths=[(0, 0)] * (left.type.rank - 1) + [(0, 1)])
    return ops.matmul_pairs(left, Constant(derived_name(w, "paired"), pair_rows(narrow)))


RULE = Rule("multiply-in-pairs", ops.matmul(ops.cast(x, dtype="i32"), weights), in_pairs)


@graph_pass(opt_level=2)
def PairIntegers(function: GraphFunction) -> GraphFunction:
    """Multiply narrow integers in pairs, as the processor can."""
    return rewrite(function, RULE)
