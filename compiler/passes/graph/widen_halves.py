"""Do the arithmetic on f16 and bf16 tensors in f32.

Before:                              After:
    e: f16[n] = exp(x)                   a = cast(x, dtype="f32")
    y: f16[()] = sum(e)                  b = exp(a)
                                         c = sum(b)
                                         y = cast(c, dtype="f16")

Halves are for storage. A sum of ones kept in f16 would stop growing at 2,048, and in bf16 at 256.
A result that goes on into more arithmetic is not rounded in between, as in ONNX Runtime: that
would cost both time and digits. A cast that the program itself has always rounds.

An operator that only moves halves needs no casts. Nor does a matmul or a convolution: it widens
each element as it loads it, so that its weights can stay halves in memory. A product of two
batches, as in attention, has no weights, and so takes a result that is still in f32 as it is.
"""

from tensorglass.compiler import ops
from tensorglass.compiler.ir.graph import Binding, GraphFunction
from tensorglass.compiler.ir.operator import Kind, Operator, Term
from tensorglass.compiler.ir.values import Constant, Operand
from tensorglass.compiler.passes.infrastructure.decorators import graph_pass
from tensorglass.compiler.passes.rewriting.rewriter import Rewriter, rewrite_bindings
from tensorglass.runtime.core.dtypes import HALVES


@graph_pass(is_essential=True)
def WidenHalves(function: GraphFunction) -> GraphFunction:
    """Do the arithmetic on f16 and bf16 tensors in f32."""
    rounded_here: set[Operand] = set()

    def widened(x: Operand, graph: Rewriter) -> Term:
        if x in rounded_here and (rounding := graph.producer(x)):
            return rounding.args[0]
        return ops.cast(x, dtype="f32") if x.type.dtype in HALVES else x

    def compute_in_f32(binding: Binding, graph: Rewriter) -> Term | None:
        op = binding.op
        # A user's formula chooses its own dtypes.
        if not isinstance(op, Operator) or not op.is_trusted or op is ops.cast:
            return None
        dtype = binding.result.type.dtype
        follows_operands = _only_moves(op) or _multiplies_batches(binding)
        stays_wide = follows_operands and not rounded_here.isdisjoint(binding.args)
        if dtype not in HALVES or not (stays_wide or _does_arithmetic(op)):
            return None
        rounded_here.add(binding.result)
        args = (widened(x, graph) for x in binding.args)
        return ops.cast(op(*args, **binding.attrs), dtype=dtype)

    return rewrite_bindings(function, compute_in_f32)


def _only_moves(op: Operator) -> bool:
    return op is ops.where or op.kind in (Kind.INDEX_MAP, Kind.SELECTION)


def _multiplies_batches(binding: Binding) -> bool:
    batches = [x for x in binding.args if x.type.rank > 2 and not isinstance(x, Constant)]
    return binding.op is ops.matmul and len(batches) == 2


def _does_arithmetic(op: Operator) -> bool:
    if op.kind is Kind.OPAQUE:
        return op.decompose is not None or op in (ops.cumsum, ops.cumprod)
    return op.kind is not Kind.CONTRACTION and not _only_moves(op)
