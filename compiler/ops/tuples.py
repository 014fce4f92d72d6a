"""Tuples. They move no data: the VM only groups the tensors that it holds."""

from typing import Any

from tensorglass.compiler.arith.dims import as_dim
from tensorglass.compiler.diagnostics.errors import ShapeError
from tensorglass.compiler.ir.handles import MAX_PARTS, TupleType
from tensorglass.compiler.ir.operator import Kind, Operator, Term, register_operator
from tensorglass.compiler.ir.values import Operand, TensorType
from tensorglass.compiler.ops.checks import as_axis, as_integer
from tensorglass.compiler.ops.slicing import slice_


def make_tuple_type(*fields: TensorType) -> TensorType:
    return TupleType(fields)


make_tuple = register_operator(
    Operator("make_tuple", Kind.OPAQUE, make_tuple_type, takes_handles=True)
)


def tuple_item_attrs(fields: TensorType, *, index: object) -> dict[str, Any]:
    if not isinstance(fields, TupleType) or not fields.fields:
        raise ShapeError(f"{fields} has no fields.", remedy="For a part of a tensor, use slice.")
    count = len(fields.fields)
    return {"index": as_integer("index", index, -count, count - 1) % count}


def tuple_item_type(fields: TupleType, *, index: int) -> TensorType:
    return fields.fields[index]


tuple_item = register_operator(
    Operator(
        "tuple_item",
        Kind.OPAQUE,
        tuple_item_type,
        canonical_attrs=tuple_item_attrs,
        takes_handles=True,
    )
)


def split_attrs(x: TensorType, *, parts: object, axis: object) -> dict[str, Any]:
    return {"parts": as_integer("parts", parts, 1, MAX_PARTS), "axis": as_axis(axis, x.rank)}


def split_type(x: TensorType, *, parts: int, axis: int = 0) -> TensorType:
    length = as_dim(x.shape[axis] // parts)
    if as_dim(length * parts) != x.shape[axis]:
        cause = f"Axis {axis} of {x} does not divide into {parts} equal parts."
        raise ShapeError(cause, remedy="Use slice for parts of different lengths.")
    part = TensorType((*x.shape[:axis], length, *x.shape[axis + 1 :]), x.dtype)
    return TupleType([part] * parts)


def split_decomposed(x: Operand, *, parts: int, axis: int) -> Term:
    length = as_dim(x.type.shape[axis] // parts)

    def bounds(at: int) -> list[Any]:
        return [as_dim(length * at) if each == axis else None for each in range(x.type.rank)]

    return make_tuple(*(slice_(x, starts=bounds(at), stops=bounds(at + 1)) for at in range(parts)))


split = register_operator(
    Operator(
        "split", Kind.OPAQUE, split_type, decompose=split_decomposed, canonical_attrs=split_attrs
    )
)
