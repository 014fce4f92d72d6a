"""Store weights in the layout that the register tile reads fastest.

Before:                                 After:
    y = matmul(x, const("w"))               w = unpack_panels(const("w.packed"), columns=384)
                                            y = matmul(x, w)

The packing happens now, once. The unpacking never happens: it is an index map, so fusion folds
it into the matmul, whose tile loop then walks straight through one panel. A large operand that is
no constant is packed as the program runs, by `pack_panels`.

Runs after the last constant folding, which would undo it.
"""

from dataclasses import dataclass
from functools import cache, partial

from tensorglass.compiler import ops
from tensorglass.compiler.arith.expr import Expr
from tensorglass.compiler.ir.graph import Binding
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.ir.operator import Operator, Term
from tensorglass.compiler.ir.values import Constant, TensorType
from tensorglass.compiler.ops.interleaved import BUNDLE
from tensorglass.compiler.ops.packing import pack_panels_reference
from tensorglass.compiler.passes.infrastructure.base import Pass
from tensorglass.compiler.passes.infrastructure.context import PassContext
from tensorglass.compiler.passes.infrastructure.memo import remembered
from tensorglass.compiler.passes.infrastructure.registry import PassInfo
from tensorglass.compiler.passes.rewriting.rewriter import Rewriter, rewrite_bindings
from tensorglass.compiler.strategies.register_tile import tile_columns
from tensorglass.compiler.target import Target, as_target

_INTERLEAVED = (ops.matmul_interleaved, ops.conv_interleaved)
_MANY_ROWS = 48
_L1_BYTES = 32 * 1024


@dataclass(frozen=True)
class PackWeights(Pass):
    """Store the weights of products in panels as wide as the target's register tile."""

    target: Target | str = "cpu"
    info = PassInfo("PackWeights", opt_level=2)

    def transform_module(self, module: IRModule, context: PassContext) -> IRModule:
        target = as_target(self.target)

        @cache  # tied weights are packed once
        def packed_now(weights: Constant, width: int, axis: int) -> Constant:
            pack = partial(pack_panels_reference, weights.data, width=width, axis=axis)
            return Constant(f"{weights.name}.packed", remembered((self, weights, axis), pack))

        def pack_into_panels(binding: Binding, graph: Rewriter) -> Term | None:
            # Another kind of device, or another processor, has tiles of its own.
            if not _reads_by_columns(binding) or binding.result.place.is_elsewhere:
                return None
            x, weights = binding.args
            columns, dtype = weights.type.shape[-1], weights.type.dtype
            # Padding a few columns out to a whole vector would multiply the memory that they take.
            if not isinstance(columns, int) or columns < target.lanes(dtype):
                return None
            op = binding.op
            assert isinstance(op, Operator)
            per_lane = BUNDLE[x.type.dtype] if op in _INTERLEAVED else 1
            width = tile_columns(target, dtype, columns // per_lane) * per_lane
            groups = binding.attrs.get("groups", 1)
            if groups > 1 and columns // groups % width:
                return None  # a panel must lie within one group
            axis = weights.type.rank - 2 if op is ops.matmul else 0
            source = graph.producer(weights)
            if isinstance(weights, Constant):
                panels: Term = packed_now(weights, width, axis)
            elif _repays_a_copy(binding, width) and not (source and source.op is ops.unpack_panels):
                panels = ops.pack_panels(weights, width=width, axis=axis)
            else:
                return None
            return op(x, ops.unpack_panels(panels, columns=columns, axis=axis), **binding.attrs)

        graphs = [function for function in module.graphs if not function.is_fused]
        return module.with_functions(rewrite_bindings(each, pack_into_panels) for each in graphs)


def _reads_by_columns(binding: Binding) -> bool:
    """Whether a register tile will load the second operand as vectors along its last axis."""
    if binding.op is ops.conv:
        return bool(binding.attrs["layout"] == "channels_last")
    return binding.op in (ops.matmul, *_INTERLEAVED) and binding.args[1].type.rank >= 2


def _repays_a_copy(binding: Binding, width: int) -> bool:
    """Whether each matrix outgrows the first cache, and many tiles read it. Symbols are large."""
    left, right = (arg.type for arg in binding.args)
    if binding.op is not ops.matmul or left.rank < 2:
        return False
    matrix = TensorType(right.shape[-2:], right.dtype)
    rows, depth = left.shape[-2:]
    if isinstance(rows, Expr) and isinstance(depth, Expr) and rows.variables < depth.variables:
        return False  # as with a key-value cache: a few new rows meet all that came before
    least = [(rows, _MANY_ROWS), (matrix.nbytes, _L1_BYTES), (matrix.shape[1], width + 1)]
    return not any(isinstance(size, int) and size < limit for size, limit in least)
