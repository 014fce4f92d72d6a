"""Do the arithmetic on f16 and bf16 tensors in f32.

Before:                              After:
    y: f16[n] = softmax(x)               a = cast(x, dtype="f32")
                                         b = softmax(a)
                                         y = cast(b, dtype="f16")

Halves are for storage. A sum of ones kept in f16 would stop growing at 2,048, and in bf16 at 256.
Fusion moves most of the casts into the kernels beside them.

An operator that only moves elements needs no casts. Nor does a matmul or a convolution: it widens
each element as it loads it, so that its weights can stay halves in memory.

Runs before Decompose, so that a composite operator is rounded only once.
"""

from tensorglass.compiler import ops
from tensorglass.compiler.ir.graph import Binding, GraphFunction
from tensorglass.compiler.ir.operator import Kind, Operator, Term
from tensorglass.compiler.passes.infrastructure.decorators import graph_pass
from tensorglass.compiler.passes.rewriting.rewriter import Rewriter, rewrite_bindings
from tensorglass.runtime.core.dtypes import HALVES


@graph_pass(is_essential=True)
def WidenHalves(function: GraphFunction) -> GraphFunction:
    """Do the arithmetic on f16 and bf16 tensors in f32."""
    return rewrite_bindings(function, compute_in_f32)


def compute_in_f32(binding: Binding, graph: Rewriter) -> Term | None:
    op = binding.op
    if not isinstance(op, Operator) or len(binding.results) != 1:
        return None
    dtype = binding.result.type.dtype
    if dtype not in HALVES or not _does_arithmetic(op):
        return None
    args = [ops.cast(x, dtype="f32") if x.type.dtype == dtype else x for x in binding.args]
    return ops.cast(op(*args, **binding.attrs), dtype=dtype)


def _does_arithmetic(op: Operator) -> bool:
    # A user's formula chooses its own dtypes.
    if op in (ops.cast, ops.where) or not op.is_trusted:
        return False
    is_layer = op.kind is Kind.OPAQUE and op.decompose is not None
    return is_layer or op.kind in (Kind.ELEMENTWISE, Kind.REDUCTION, Kind.ROW)
