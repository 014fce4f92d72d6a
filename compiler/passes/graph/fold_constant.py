"""Compute at compile time whatever depends on constants alone.

Before:                              After:
    t = transpose(const("w"))            y = matmul(x, const("w.transpose"))
    y = matmul(x, t)

The operator's NumPy reference does the arithmetic. No pass runs for it, so the options that the
user gave to this compilation cannot disturb it. NumPy transposes, slices and reshapes by making
views, so such a fold copies no weights.

Two kinds of binding stay. One that is larger than its inputs, such as a broadcast, is cheaper to
compute than to load. And one that fails, such as a division by zero, is for the running program
to report.
"""

import math
from collections.abc import Hashable

import numpy as np

from tensorglass.compiler.diagnostics.report import remark
from tensorglass.compiler.ir.graph import Binding, GraphFunction
from tensorglass.compiler.ir.operator import Operator
from tensorglass.compiler.ir.values import Constant
from tensorglass.compiler.passes.infrastructure.decorators import graph_pass
from tensorglass.compiler.passes.rewriting.constants import derived_name
from tensorglass.compiler.passes.rewriting.rewriter import Rewriter, rewrite_bindings
from tensorglass.runtime.core.dtypes import to_numpy
from tensorglass.runtime.core.errors import Error

FEW_ELEMENTS = 1024  # a result this small is folded even if its inputs are smaller


@graph_pass(opt_level=1)
def FoldConstant(function: GraphFunction) -> GraphFunction:
    """Compute at compile time whatever depends on constants alone."""
    # A layer that is called twice transposes its weights twice, and must not get two copies.
    folded: dict[Hashable, Constant] = {}

    def fold_once(binding: Binding, graph: Rewriter) -> Constant | None:
        if not all(isinstance(arg, Constant) for arg in binding.args):
            return None
        key = (binding.op, binding.args, binding.attrs)
        if key not in folded and (constant := fold_constant(binding)):
            folded[key] = constant
        return folded.get(key)

    return rewrite_bindings(function, fold_once)


def fold_constant(binding: Binding) -> Constant | None:
    op = binding.op
    constants = [arg for arg in binding.args if isinstance(arg, Constant)]
    if not isinstance(op, Operator):
        return None
    if op.reference is None or op.has_effects or binding.attrs.symbols:
        return None
    result = binding.result
    size = math.prod(dim for dim in result.type.shape if isinstance(dim, int))
    if size > max(FEW_ELEMENTS, sum(constant.data.size for constant in constants)):
        remark(f"{result.name} is not folded: it is larger than its inputs.", binding.origins)
        return None
    try:
        data = op.reference(*(constant.data for constant in constants), **binding.attrs)
    except Error as error:
        remark(f"{result.name} is not folded: it will fail. {error.cause}", binding.origins)
        return None
    named = [constant for constant in constants if constant.name not in ("constant", "literal")]
    source = max(named, key=lambda constant: constant.data.size, default=None)
    name = derived_name(source, op.name) if source else result.name
    return Constant(name, np.asarray(data, to_numpy(result.type.dtype)))
