"""Products of narrow integers, several steps of the sum at a time.

A lane of i32 has room for two i16 or four bytes. One x86 instruction multiplies two such bundles,
and adds up the products within each lane. It needs the weights of a bundle side by side:
with n in a bundle, interleaved[k, n * j + p] is weights[n * k + p, j].
"""

from collections.abc import Callable
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from tensorglass.compiler import te
from tensorglass.compiler.arith.dims import as_dim
from tensorglass.compiler.arith.expr import Expr, cast
from tensorglass.compiler.diagnostics.errors import ShapeError
from tensorglass.compiler.ir.operator import Kind
from tensorglass.compiler.ir.values import TensorType
from tensorglass.compiler.ops.contractions import conv_reference, conv_type
from tensorglass.compiler.ops.definition import Index, define
from tensorglass.compiler.ops.windows import Window, sliding_attrs
from tensorglass.runtime.core.dtypes import Array, dtype_name

BUNDLE = {"i16": 2, "u8": 4}  # by the dtype of the first operand


def interleave(weights: Array, bundle: int) -> Array:
    *window, rows, columns = weights.shape
    bundles = weights.reshape(*window, rows // bundle, bundle, columns)
    return bundles.swapaxes(-1, -2).reshape(*window, rows // bundle, columns * bundle)


def _plain_weights(x: Array, interleaved: Array) -> Array:
    bundle = BUNDLE[dtype_name(x.dtype)]
    *window, rows, width = interleaved.shape
    plain = np.empty((*window, rows * bundle, width // bundle), np.int32)
    for p in range(bundle):
        plain[..., p::bundle, :] = interleaved[..., p::bundle]
    return plain


def _plain_type(name: str, x: TensorType, interleaved: TensorType, rank: int) -> TensorType:
    dtypes = (x.dtype, interleaved.dtype)
    has_axes = x.rank > 0 and interleaved.rank == rank >= 2
    if has_axes and dtypes in (("i16", "i16"), ("i16", "i8"), ("u8", "i8")):
        bundle = BUNDLE[x.dtype]
        *window, rows, width = interleaved.shape
        if x.shape[-1] == as_dim(bundle * rows) and as_dim(width % bundle) == 0:
            return TensorType((*window, x.shape[-1], width // bundle), "i32")
    raise ShapeError(
        f"{name} cannot take {x} and {interleaved}.",
        remedy="Give it u8[..., 4 * k] and i8[..., k, 4 * columns], "
        "or i16[..., 2 * k] and i8 or i16[..., k, 2 * columns].",
    )


def _dot(bundle: int, factors: Callable[[int], tuple[Expr, Expr]]) -> Expr:
    return reduce(add, (cast(a, "i32") * cast(b, "i32") for a, b in map(factors, range(bundle))))


def matmul_type(a: TensorType, w: TensorType) -> TensorType:
    return TensorType((*a.shape[:-1], _plain_type("matmul_interleaved", a, w, 2).shape[-1]), "i32")


def matmul_compute(index: Index, a: te.Tensor, w: te.Tensor) -> Expr:
    *row, column = index
    n, k = BUNDLE[a.dtype], te.reduce_axis(w.shape[0], "k")
    return te.sum(_dot(n, lambda p: (a[(*row, n * k + p)], w[k, n * column + p])), k)


def matmul_reference(a: Array, w: Array) -> Any:
    return a.astype(np.int32) @ _plain_weights(a, w)


matmul_interleaved = define(
    "matmul_interleaved", Kind.CONTRACTION, matmul_type, matmul_compute, matmul_reference
)


def _sliding(x: TensorType, steps: dict[str, Any]) -> dict[str, Any]:
    """The attributes of the same `conv`."""
    layout = "channels_last"
    return {**sliding_attrs(x, **steps, padding=0, layout=layout), "layout": layout}


def interleaved_conv_attrs(x: TensorType, w: TensorType, **steps: Any) -> dict[str, Any]:
    return {name: _sliding(x, steps)[name] for name in steps}


def interleaved_conv_type(
    x: TensorType, w: TensorType, *, strides: Any = 1, dilations: Any = 1
) -> TensorType:
    plain = _plain_type("conv_interleaved", x, w, x.rank)
    sliding = _sliding(x, {"strides": strides, "dilations": dilations})
    return conv_type(TensorType(x.shape, "i32"), plain, **sliding)


def interleaved_conv_compute(index: Index, x: te.Tensor, w: te.Tensor, **steps: Any) -> Expr:
    frame = Window(w.shape[:-2], **_sliding(TensorType(x.shape, x.dtype), steps))
    n, taps, c = BUNDLE[x.dtype], frame.counters(), te.reduce_axis(w.shape[-2], "c")

    def factors(p: int) -> tuple[Expr, Expr]:
        return frame.read(x, index, n * c + p, taps, fill=0), w[(*taps, c, n * index[-1] + p)]

    return te.sum(_dot(n, factors), [*taps, c])


def interleaved_conv_reference(x: Array, w: Array, **steps: Any) -> Array:
    sliding = _sliding(TensorType(x.shape, "i32"), steps)
    return conv_reference(x.astype(np.int32), _plain_weights(x, w), groups=1, **sliding)


conv_interleaved = define(
    "conv_interleaved",
    Kind.CONTRACTION,
    interleaved_conv_type,
    interleaved_conv_compute,
    interleaved_conv_reference,
    canonical_attrs=interleaved_conv_attrs,
)
