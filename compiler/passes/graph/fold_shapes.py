"""Work out at compile time the small tensors that are computed from shapes.

Before, with x: f32[n, 8]:           After:
    s = shape_of(x)                      width = i64(8)
    width = gather(s, i64(1))            area = sizes(values=(n * 8,), shape=())
    area = prod(s)

Exported models take shapes apart and put them together again as data. The types already hold the
answers: a number where the size is fixed, and a formula where it is symbolic. Left alone, each
step would be a kernel, and would keep `x` from fusing with its real consumer.
"""

import numpy as np

from tensorglass.compiler import ops
from tensorglass.compiler.ir.graph import Binding, GraphFunction
from tensorglass.compiler.ir.operator import Term
from tensorglass.compiler.ir.values import Constant, Operand
from tensorglass.compiler.ops.symbolic import SymbolicValues, is_symbolic
from tensorglass.compiler.passes.infrastructure.decorators import graph_pass
from tensorglass.compiler.passes.rewriting.rewriter import Rewriter, rewrite_bindings
from tensorglass.runtime.core.dtypes import to_numpy


@graph_pass(opt_level=1)
def FoldShapes(function: GraphFunction) -> GraphFunction:
    """Replace computations on shapes with constants, or with formulas of symbolic sizes."""
    values = SymbolicValues()
    from_shapes: set[Operand] = set()

    def fold_shape(binding: Binding, graph: Rewriter) -> Term | None:
        if binding.op not in (ops.shape_of, ops.sizes) and from_shapes.isdisjoint(binding.args):
            return None
        values.track(binding)
        known = values.of(binding.result) if len(binding.results) == 1 else None
        if known is None:
            return None
        result = binding.result
        if not is_symbolic(known):
            constant = Constant(result.name, np.array(known, to_numpy(result.type.dtype)))
            from_shapes.add(constant)
            return constant
        from_shapes.add(result)
        if binding.op is ops.sizes:
            return None
        return ops.sizes(values=tuple(known.flat), shape=known.shape)

    return rewrite_bindings(function, fold_shape)
