"""Give matrix products and convolutions half-precision operands, if `precision` asks for that.

Before:                              After, with precision="float16":
    y = matmul(x, const("w"))            a = cast(x, dtype="f16")
                                         b = matmul(a, const("w.f16"))
                                         y = cast(b, dtype="f32")

The weights then take half the memory. The products are still summed in f32, and only the finished
sum is rounded. All other operators stay in f32, and so do the function's parameters and results.

Runs once the weights have their last values and layout, so that they are rounded only once.
"""

from functools import cache

import numpy as np

from tensorglass.compiler import ops
from tensorglass.compiler.arith.numeric import convert
from tensorglass.compiler.diagnostics.report import remark
from tensorglass.compiler.ir.graph import Binding
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.ir.operator import Kind, Operator, Term
from tensorglass.compiler.ir.values import Constant, Operand
from tensorglass.compiler.passes.infrastructure.config import register_config
from tensorglass.compiler.passes.infrastructure.context import PassContext
from tensorglass.compiler.passes.infrastructure.decorators import module_pass
from tensorglass.compiler.passes.rewriting.constants import derived_name
from tensorglass.compiler.passes.rewriting.rewriter import Rewriter, rewrite_bindings
from tensorglass.runtime.core.errors import BadValueError

PRECISIONS = {"float32": "f32", "float16": "f16", "bfloat16": "bf16"}


def _read_precision(name: str) -> str:
    if name not in PRECISIONS:
        raise BadValueError(
            f"There is no precision {name!r}.", remedy=f"Use {' or '.join(map(repr, PRECISIONS))}."
        )
    return name


register_config(
    "precision",
    str,
    "float32",
    'With "float16" or "bfloat16", MixedPrecision gives matmul and conv operands of that type.',
    read=_read_precision,
)


@module_pass
def MixedPrecision(module: IRModule, context: PassContext) -> IRModule:
    """Give matrix products and convolutions half-precision operands, if `precision` says so."""
    dtype = PRECISIONS[context.config["precision"]]
    if dtype == "f32":
        return module

    @cache  # tied weights stay tied
    def rounded(weights: Constant) -> Constant:
        return Constant(derived_name(weights, dtype), convert(weights.data, dtype))

    def overflows(x: Operand) -> bool:
        return isinstance(x, Constant) and np.isinf(rounded(x).data).sum() > np.isinf(x.data).sum()

    def narrowed(x: Operand, graph: Rewriter) -> Term:
        if isinstance(x, Constant):
            return rounded(x)
        source = graph.producer(x)
        op = source.op if source and graph.count_uses(x) == 1 else None
        if source and isinstance(op, Operator) and op.kind is Kind.INDEX_MAP:
            # Before an index map, the cast can be the epilogue of whatever made the elements.
            return op(narrowed(source.args[0], graph), **source.attrs)
        return ops.cast(x, dtype=dtype)

    def half_operands(binding: Binding, graph: Rewriter) -> Term | None:
        if binding.op not in (ops.matmul, ops.conv) or binding.result.type.dtype != "f32":
            return None
        if any(map(overflows, binding.args)):
            message = f"{binding.result.name} stays in f32: a weight is too large for {dtype}."
            remark(message, binding.origins)
            return None
        op = ops.matmul if binding.op is ops.matmul else ops.conv
        operands = (narrowed(x, graph) for x in binding.args)
        return ops.cast(op(*operands, **binding.attrs), dtype="f32")

    graphs = [each for each in module.graphs if not each.is_fused]
    return module.with_functions(rewrite_bindings(each, half_operands) for each in graphs)
