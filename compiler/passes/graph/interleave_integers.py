"""Multiply narrow integers two or four at a time, as the processor can.

Before:                                 After:
    a = cast(x, dtype="i32")                y = matmul_interleaved(x, const("w.interleaved"))
    y = matmul(a, const("w"))

If x is an i16 and the weights fit one, a vector holds twice as many of them, and one instruction
does twice as many products. The sums are still those of i32, so no result changes.

Some processors do four products at once, but only of a u8 and an i8. A quantised x is a byte less
its zero point. So we add an offset that makes it a u8, and take the excess off the finished sum:

    x @ w = (x + offset) @ w - offset * sum(w, axes=0)

Runs once the weights are plain constants, with their own zero points already subtracted.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from tensorglass.compiler import ops
from tensorglass.compiler.diagnostics.report import remark
from tensorglass.compiler.ir.graph import Binding
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.ir.operator import Call, Kind, Operator, Term
from tensorglass.compiler.ir.values import Constant, Operand
from tensorglass.compiler.ops.interleaved import BUNDLE, interleave
from tensorglass.compiler.passes.infrastructure.base import Pass
from tensorglass.compiler.passes.infrastructure.context import PassContext
from tensorglass.compiler.passes.infrastructure.registry import PassInfo
from tensorglass.compiler.passes.rewriting.constants import derived_name
from tensorglass.compiler.passes.rewriting.rewriter import Rewriter, rewrite_bindings
from tensorglass.compiler.target import Target, as_target
from tensorglass.runtime.core.dtypes import Array, to_numpy

Tensor = Call | Operand
_OFFSETS = {"u8": 0, "i8": 128}


@dataclass(frozen=True)
class Narrow:
    """An i32 operand that is known to need fewer bits."""

    values: Tensor  # as i16
    offset: Tensor | None = None  # an i16 scalar that brings them all, and 0, into a u8's range


@dataclass(frozen=True)
class InterleaveIntegers(Pass):
    """Multiply narrow integers two or four at a time, as the processor can."""

    target: Target | str = "cpu"
    info = PassInfo("InterleaveIntegers", opt_level=2)

    def transform_module(self, module: IRModule, context: PassContext) -> IRModule:
        multiplies_bytes = as_target(self.target).processor.vnni_bytes > 0
        stored = cache(_interleaved)  # tied weights stay tied

        def interleave_weights(binding: Binding, graph: Rewriter) -> Term | None:
            op = _interleaved_form(binding)
            if op is None:
                return None
            x, w = _as_narrow(binding.args[0], graph), binding.args[1]
            if x is None or not isinstance(w, Constant) or not _fits(w.data, "i16"):
                message = "only constant weights, and factors of at most 16 bits, are interleaved"
                remark(f"{binding.result.name} multiplies in i32: {message}.", binding.origins)
                return None

            def product(left: Tensor, right: Constant) -> Call:
                bundle = BUNDLE[left.type.dtype]
                if missing := -right.data.shape[-2] % bundle:
                    left = ops.pad(left, widths=[(0, 0)] * (left.type.rank - 1) + [(0, missing)])
                return op(left, stored(right, bundle))

            in_bytes = _in_bytes(product, x, w) if multiplies_bytes else None
            return in_bytes or product(x.values, w)

        graphs = [function for function in module.graphs if not function.is_fused]
        return module.with_functions(rewrite_bindings(each, interleave_weights) for each in graphs)


def _interleaved_form(binding: Binding) -> Callable[..., Call] | None:
    if binding.op not in (ops.matmul, ops.conv) or binding.result.type.dtype != "i32":
        return None
    attrs, weights = binding.attrs, binding.args[1].type
    if binding.result.place.is_elsewhere or weights.size == 0:
        return None
    if binding.op is ops.matmul:
        return ops.matmul_interleaved if weights.rank == 2 else None
    if attrs["layout"] != "channels_last" or attrs["groups"] > 1 or np.any(attrs["padding"]):
        return None
    return partial(ops.conv_interleaved, strides=attrs["strides"], dilations=attrs["dilations"])


def _as_narrow(x: Operand, graph: Rewriter) -> Narrow | None:
    """Look for the cast that widened `x`, behind whatever has only moved it or added zeros."""
    source = graph.producer(x)
    if source is None or not isinstance(op := source.op, Operator):
        return None
    if op.kind is Kind.INDEX_MAP or (op is ops.pad and source.attrs["value"] == 0):
        inner = _as_narrow(source.args[0], graph)
        return inner and Narrow(op(inner.values, **source.attrs), inner.offset)
    if op is not ops.cast:
        return None
    [narrow] = source.args
    if narrow.type.dtype in _OFFSETS:
        return Narrow(ops.cast(narrow, dtype="i16"), _scalar(_OFFSETS[narrow.type.dtype]))
    return Narrow(narrow, _offset_of(narrow, graph)) if narrow.type.dtype == "i16" else None


def _offset_of(x: Operand, graph: Rewriter) -> Tensor | None:
    """For a byte, or a byte less a zero point of its own dtype, as i16."""

    def cast_from(value: Operand) -> str | None:
        source = graph.producer(value)
        return source.args[0].type.dtype if source and source.op is ops.cast else None

    if (dtype := cast_from(x)) in _OFFSETS:
        return _scalar(_OFFSETS[dtype])
    difference = graph.producer(x)
    if difference is None or difference.op is not ops.subtract:
        return None
    byte, zero = difference.args
    if (dtype := cast_from(byte)) not in _OFFSETS or zero.type.rank > 0:
        return None
    if isinstance(zero, Constant):
        return _scalar(int(zero.data) + _OFFSETS[dtype]) if _fits(zero.data, dtype) else None
    if cast_from(zero) != dtype:
        return None
    return ops.add(zero, _OFFSETS[dtype]) if _OFFSETS[dtype] else zero


def _in_bytes(product: Callable[[Tensor, Constant], Call], x: Narrow, w: Constant) -> Call | None:
    if x.offset is None:
        return None
    if not _fits(w.data, "i8"):
        return _with_shifted_columns(product, x, w)
    unsigned = ops.cast(ops.add(x.values, x.offset), dtype="u8")
    column_sums = w.data.reshape(-1, w.data.shape[-1]).sum(axis=0, dtype=np.int32)
    sums = Constant(derived_name(w, "sums"), column_sums)
    return ops.subtract(product(unsigned, w), ops.multiply(ops.cast(x.offset, dtype="i32"), sums))


def _with_shifted_columns(
    product: Callable[[Tensor, Constant], Call], x: Narrow, w: Constant
) -> Call | None:
    """Weights that had zero points may fit an i8 once each column is shifted by its own amount:
    x @ w = x @ (w - shift) + sum(x, axes=-1) * shift."""
    shift = w.data.min(axis=0) + np.int32(128)
    if w.type.rank != 2 or not _fits(shifted := w.data - shift, "i8"):
        return None
    row_sums = ops.sum(ops.cast(x.values, dtype="i32"), axes=-1, keepdims=True)
    rest = ops.multiply(row_sums, Constant(derived_name(w, "shift"), shift))
    return ops.add(_in_bytes(product, x, Constant(w.name, shifted)), rest)


def _interleaved(w: Constant, bundle: int) -> Constant:
    narrow = w.data.astype(np.int8 if _fits(w.data, "i8") else np.int16)
    widths = [(0, 0)] * (narrow.ndim - 2) + [(0, -narrow.shape[-2] % bundle), (0, 0)]
    return Constant(derived_name(w, "interleaved"), interleave(np.pad(narrow, widths), bundle))


def _fits(data: Array, dtype: str) -> bool:
    limits = np.iinfo(to_numpy(dtype))
    return bool(limits.min <= data.min() and data.max() <= limits.max)


def _scalar(offset: int) -> Constant:
    return Constant("offset", np.asarray(offset, np.int16))
