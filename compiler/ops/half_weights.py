"""Products of f32 and halves. The halves are widened as they are loaded."""

from typing import Any

import numpy as np

from tensorglass.compiler.diagnostics.errors import ShapeError
from tensorglass.compiler.ir.operator import Kind
from tensorglass.compiler.ir.values import TensorType
from tensorglass.compiler.ops import contractions
from tensorglass.compiler.ops.definition import define
from tensorglass.runtime.core.dtypes import HALVES, Array


def _widened_type(name: str, x: TensorType, w: TensorType) -> TensorType:
    if x.dtype != "f32" or w.dtype not in HALVES:
        raise ShapeError(f"{name} cannot take {x} and {w}.", remedy="Give it f32, and f16 or bf16.")
    return TensorType(w.shape, "f32")


def matmul_type(a: TensorType, b: TensorType) -> TensorType:
    return contractions.matmul_type(a, _widened_type("matmul_by_halves", a, b))


def matmul_reference(a: Array, b: Array) -> Any:
    return contractions.matmul_reference(a, b.astype(np.float32))


matmul_by_halves = define(
    "matmul_by_halves", Kind.CONTRACTION, matmul_type, contractions.matmul_compute, matmul_reference
)


def conv_type(
    x: TensorType,
    w: TensorType,
    *,
    strides: Any = 1,
    dilations: Any = 1,
    padding: Any = 0,
    groups: int = 1,
    layout: str = "channels_first",
) -> TensorType:
    wide = _widened_type("conv_by_halves", x, w)
    return contractions.conv_type(
        x, wide, strides=strides, dilations=dilations, padding=padding, groups=groups, layout=layout
    )


def conv_reference(x: Array, w: Array, **attrs: Any) -> Array:
    return contractions.conv_reference(x, w.astype(np.float32), **attrs)


conv_by_halves = define(
    "conv_by_halves",
    Kind.CONTRACTION,
    conv_type,
    contractions.conv_compute,
    conv_reference,
    canonical_attrs=contractions.conv_attrs,
)
