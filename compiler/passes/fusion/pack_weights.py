"""Store constant weights in the layout that the register tile reads fastest.

Before:                                 After:
    y = matmul(x, const("w"))               w = unpack_panels(const("w.packed"), columns=384)
                                            y = matmul(x, w)

The packing happens now, once. The unpacking never happens: it is an index map, so fusion folds
it into the matmul, whose tile loop then walks straight through one panel.

Runs after the last constant folding, which would undo it.
"""

from dataclasses import dataclass
from functools import cache

from tensorglass.compiler import ops
from tensorglass.compiler.ir.graph import Binding
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.ir.operator import Term
from tensorglass.compiler.ir.values import Constant
from tensorglass.compiler.ops.packing import pack_panels, unpack_panels
from tensorglass.compiler.passes.infrastructure.base import Pass
from tensorglass.compiler.passes.infrastructure.context import PassContext
from tensorglass.compiler.passes.infrastructure.memo import remembered
from tensorglass.compiler.passes.infrastructure.registry import PassInfo
from tensorglass.compiler.passes.rewriting.rewriter import Rewriter, rewrite_bindings
from tensorglass.compiler.strategies.register_tile import tile_columns
from tensorglass.compiler.target import Target, as_target


@dataclass(frozen=True)
class PackWeights(Pass):
    target: Target | str = "cpu"
    info = PassInfo("PackWeights", opt_level=2)

    def transform_module(self, module: IRModule, context: PassContext) -> IRModule:
        target = as_target(self.target)

        @cache  # tied weights are packed once
        def packed(weights: Constant, axis: int) -> Constant:
            width = tile_columns(target, weights.type.dtype, weights.data.shape[-1])
            panels = remembered(
                (self, weights, axis), lambda: pack_panels(weights.data, width, axis)
            )
            return Constant(f"{weights.name}.packed", panels)

        def pack_into_panels(binding: Binding, graph: Rewriter) -> Term | None:
            match binding.args:
                case (x, Constant() as weights) if _reads_by_columns(binding, weights, target):
                    op = ops.matmul if binding.op is ops.matmul else ops.conv
                    axis = weights.data.ndim - 2 if op is ops.matmul else 0
                    columns = weights.data.shape[-1]
                    unpacked = unpack_panels(packed(weights, axis), columns=columns, axis=axis)
                    return op(x, unpacked, **binding.attrs)
            return None

        graphs = [function for function in module.graphs if not function.is_fused]
        return module.with_functions(rewrite_bindings(each, pack_into_panels) for each in graphs)


def _reads_by_columns(binding: Binding, weights: Constant, target: Target) -> bool:
    """Whether a register tile will load these weights as vectors along their last axis."""
    if binding.op is ops.conv:
        is_tiled = binding.attrs["layout"] == "channels_last" and binding.attrs["groups"] == 1
    else:
        is_tiled = binding.op is ops.matmul and weights.data.ndim >= 2
    # Padding a few columns out to a whole vector would multiply the memory that they take.
    return bool(is_tiled and weights.data.shape[-1] >= target.lanes(weights.type.dtype))
