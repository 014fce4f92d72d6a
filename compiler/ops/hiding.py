"""Taking a tensor's sizes out of its type, and naming them again. Neither moves any data.

The arms of an `if` must give one type, and a function's caller must know its result's type. Where
the data decides the sizes, the one side hides them and the other reveals them.
"""

from tensorglass.compiler.arith.dims import Dim
from tensorglass.compiler.diagnostics.errors import ShapeError
from tensorglass.compiler.ir.handles import HiddenType
from tensorglass.compiler.ir.operator import Kind, Operator, register_operator
from tensorglass.compiler.ir.values import TensorType
from tensorglass.compiler.ops.storage import storage_attrs


def hide_shape_type(x: TensorType) -> TensorType:
    return HiddenType(x.dtype, x.rank)


hide_shape = register_operator(Operator("hide_shape", Kind.OPAQUE, hide_shape_type, is_view=True))


def reveal_shape_type(x: TensorType, *, shape: tuple[Dim, ...]) -> TensorType:
    if not isinstance(x, HiddenType) or x.axes != len(shape):
        raise ShapeError(
            f"reveal_shape cannot find {len(shape)} size(s) in {x}.",
            remedy="Pass a result of hide_shape, and one size for each of its axes.",
        )
    return TensorType(shape, x.element)


reveal_shape = register_operator(
    Operator(
        "reveal_shape",
        Kind.OPAQUE,
        reveal_shape_type,
        canonical_attrs=storage_attrs,
        is_view=True,
        has_effects=True,
        binds_sizes=True,
        takes_handles=True,
    )
)
