"""Operators whose result's shape is the data of a tensor. The VM reads that tensor on the host.

`shape` names the sizes of the result, as in `match_shape`. The text form fills it in if it is
left out.
"""

from math import prod
from typing import Any

import numpy as np

from tensorglass.compiler.arith.dims import Dim
from tensorglass.compiler.diagnostics.errors import ShapeError
from tensorglass.compiler.ir.operator import Kind, Operator, register_operator
from tensorglass.compiler.ir.values import TensorType
from tensorglass.compiler.ops.checks import as_shape
from tensorglass.compiler.ops.definition import define
from tensorglass.compiler.ops.devices import as_place
from tensorglass.runtime.builtins.tensors import checked_bytes
from tensorglass.runtime.core.dtypes import Array, is_integer, to_numpy
from tensorglass.runtime.core.errors import BadValueError

_AT_RUN_TIME: dict[str, Any] = {"has_effects": True, "binds_sizes": True}


def _require_integers(what: str, type_: TensorType, count: int) -> None:
    if not is_integer(type_.dtype) or type_.size != count or type_.rank > 1:
        cause = f"The {what} must be {count} integer(s), but is {type_}."
        raise ShapeError(cause, remedy="Pass an i64 tensor of that length.")


def storage_attrs(*_: TensorType, shape: object, **others: Any) -> dict[str, Any]:
    device = others.get("device")
    return {"shape": as_shape(shape)} | (
        {} if device is None else {"device": str(as_place(device))}
    )


def reshape_by_type(x: TensorType, sizes: TensorType, *, shape: tuple[Dim, ...]) -> TensorType:
    _require_integers("shape", sizes, len(shape))
    return TensorType(shape, x.dtype)


def reshape_by_reference(x: Array, sizes: Array, **_: object) -> Array:
    shape = sizes.reshape(-1).tolist()
    try:
        if min(shape, default=0) >= -1:
            return x.reshape(shape)
    except ValueError:
        pass
    raise BadValueError(f"Cannot reshape {x.shape} to {tuple(shape)}.")


reshape_by = define(
    "reshape_by",
    Kind.OPAQUE,
    reshape_by_type,
    None,
    reshape_by_reference,
    canonical_attrs=storage_attrs,
    is_view=True,
    host_inputs=(1,),
    **_AT_RUN_TIME,
)


def alloc_storage_type(
    size: TensorType, *, device: str | None = None, shape: tuple[Dim, ...]
) -> TensorType:
    _require_integers("size", size, 1)
    if len(shape) != 1:
        raise ShapeError("A storage has one axis.", remedy="Leave `shape` out.")
    return TensorType(shape, "u8")


def alloc_storage_reference(size: Array, **_: object) -> Array:
    if size.item() < 0:
        raise BadValueError(f"Cannot allocate {size.item()} bytes.")
    return np.zeros(size.item(), np.uint8)


alloc_storage = define(
    "alloc_storage",
    Kind.OPAQUE,
    alloc_storage_type,
    None,
    alloc_storage_reference,
    canonical_attrs=storage_attrs,
    host_inputs=(0,),
    **_AT_RUN_TIME,
)


def alloc_tensor_type(
    storage: TensorType,
    offset: TensorType,
    sizes: TensorType,
    *,
    dtype: str = "f32",
    shape: tuple[Dim, ...],
) -> TensorType:
    if storage.dtype != "u8" or dtype == "bool":
        cause = f"A {dtype} tensor cannot lie in {storage}."
        raise ShapeError(cause, remedy="Take numbers from the result of alloc_storage.")
    _require_integers("offset", offset, 1)
    _require_integers("shape", sizes, len(shape))
    return TensorType(shape, dtype)


def alloc_tensor_reference(
    storage: Array, offset: Array, sizes: Array, *, dtype: str, **_: object
) -> Array:
    start, shape, element = offset.item(), sizes.reshape(-1).tolist(), to_numpy(dtype)
    end = start + prod(shape) * element.itemsize
    if min([start, *shape]) < 0 or end > storage.size or start % element.itemsize:
        cause = f"Bytes {start} to {end} are misaligned, or outside a storage of {storage.size}."
        raise BadValueError(cause)
    return storage.ravel()[start:end].view(element).reshape(shape)


alloc_tensor = define(
    "alloc_tensor",
    Kind.OPAQUE,
    alloc_tensor_type,
    None,
    alloc_tensor_reference,
    canonical_attrs=storage_attrs,
    is_view=True,
    host_inputs=(1, 2),
    **_AT_RUN_TIME,
)


def read_sizes_type(sizes: TensorType, *, shape: tuple[Dim, ...]) -> TensorType:
    """A tensor with no elements: it is only there to give the sizes their values."""
    _require_integers("shape", sizes, len(shape))
    return TensorType((0, *shape), "u8")


def read_sizes_reference(sizes: Array, **_: object) -> Array:
    shape = (0, *sizes.reshape(-1).tolist())
    checked_bytes("u8", shape)
    return np.empty(shape, np.uint8)


read_sizes = define(
    "read_sizes",
    Kind.OPAQUE,
    read_sizes_type,
    None,
    read_sizes_reference,
    canonical_attrs=storage_attrs,
    host_inputs=(0,),
    **_AT_RUN_TIME,
)


def tick_type(*, shape: tuple[Dim, ...]) -> TensorType:
    """Like `read_sizes`, but the size is how many ticks came before this one."""
    if len(shape) != 1:
        raise ShapeError("A tick gives one size.", remedy="Write tick(shape=(name,)).")
    return TensorType((0, *shape), "u8")


tick = register_operator(
    Operator("tick", Kind.OPAQUE, tick_type, canonical_attrs=storage_attrs, **_AT_RUN_TIME)
)
