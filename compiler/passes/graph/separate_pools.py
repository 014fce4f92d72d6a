"""Pool down the columns and then along the rows, where an image has its channels first.

Before:                              After:
    y = max_pool(x, window=3)            a = max_pool(x, window=(3, 1))
                                         y = max_pool(a, window=(1, 3))

In that layout the lanes of a vector run along a row. The first pool combines whole rows with plain
loads. Only the second has to skip elements and mind the edges, and it has a third of the steps.
"""

from tensorglass.compiler import ops
from tensorglass.compiler.ir.graph import Binding, GraphFunction
from tensorglass.compiler.ir.operator import Term
from tensorglass.compiler.passes.infrastructure.decorators import graph_pass
from tensorglass.compiler.passes.rewriting.rewriter import Rewriter, rewrite_bindings

_IDLE = {"window": 1, "strides": 1, "dilations": 1, "padding": (0, 0)}


@graph_pass(opt_level=2)
def SeparatePools(function: GraphFunction) -> GraphFunction:
    """Turn a pool over an image with its channels first into one pool for each axis."""
    return rewrite_bindings(function, separate_pool)


def separate_pool(binding: Binding, graph: Rewriter) -> Term | None:
    pool, attrs = ops.max_pool if binding.op is ops.max_pool else ops.sum_pool, binding.attrs
    if binding.op is not pool or attrs["layout"] != "channels_first":
        return None
    if len(attrs["window"]) != 2 or 1 in attrs["window"] or binding.result.place.is_gpu:
        return None
    down = pool(*binding.args, **{name: (attrs[name][0], idle) for name, idle in _IDLE.items()})
    return pool(down, **{name: (idle, attrs[name][1]) for name, idle in _IDLE.items()})
