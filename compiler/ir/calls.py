"""Calls between functions: how the callee's symbolic sizes get their values."""

from collections.abc import Mapping, Sequence

from tensorglass.compiler.arith.dims import Dim
from tensorglass.compiler.arith.expr import Expr, Var
from tensorglass.compiler.diagnostics.errors import ShapeError
from tensorglass.compiler.ir.loops import Kernel
from tensorglass.compiler.ir.module import Function
from tensorglass.compiler.ir.values import TensorType


def explicit_sizes(callee: Function) -> list[Var]:
    """The sizes that a call must pass by name, because no input has one as a whole dimension."""
    dims = {dim for type_ in callee.input_types for dim in type_.shape}
    return [var for var in callee.sizes if var not in dims]


def bind_sizes(
    callee: Function, types: Sequence[TensorType], attrs: Mapping[str, Dim]
) -> dict[Var, Dim]:
    """Check the arguments of a call, and return the callee's sizes in the caller's terms."""
    expected = callee.input_types
    if len(types) != len(expected):
        raise ShapeError(
            f"{callee.name} takes {len(expected)} tensor(s), but got {len(types)}.",
            remedy="Pass one for each input. A kernel's outputs are returned, not passed.",
        )
    explicit = explicit_sizes(callee)
    is_size = [type(value) is int or isinstance(value, Expr) for value in attrs.values()]
    names = {var.name for var in explicit}
    # Simplifying a kernel can take away its last use of a size, which its callers still pass.
    is_complete = names <= set(attrs) if isinstance(callee, Kernel) else names == set(attrs)
    if not is_complete or not all(is_size):
        needed = ", ".join(f"{var}=..." for var in explicit) or "no sizes"
        raise ShapeError(
            f"{callee.name} takes {needed} by name, but got {', '.join(attrs) or 'none'}.",
            remedy="Pass, as whole numbers, just the sizes that the inputs' shapes do not give.",
        )
    sizes = {var: attrs[var.name] for var in explicit}
    if any(isinstance(size, int) and size < 0 for size in sizes.values()):
        raise ShapeError(f"{callee.name} got a negative size.", remedy="Sizes start from 0.")

    def mismatch(position: int, wanted: TensorType) -> ShapeError:
        return ShapeError(
            f"The parameter {callee.params[position].name} of {callee.name} expects {wanted}, "
            f"but got {types[position]}.",
            remedy="Reshape or cast the argument, or change the parameter's type.",
        )

    for position, (wanted, given) in enumerate(zip(expected, types, strict=True)):
        if wanted.rank != given.rank:
            raise mismatch(position, wanted)
        for dim, actual in zip(wanted.shape, given.shape, strict=True):
            if isinstance(dim, Var):
                sizes.setdefault(dim, actual)
    for position, (wanted, given) in enumerate(zip(expected, types, strict=True)):
        if wanted.substitute(sizes) != given:
            raise mismatch(position, wanted.substitute(sizes))
    return sizes


def call_result_types(
    callee: Function, types: Sequence[TensorType], attrs: Mapping[str, Dim]
) -> tuple[TensorType, ...]:
    sizes = bind_sizes(callee, types, attrs)
    for result in callee.result_types:
        if any(isinstance(d, Expr) and not d.variables <= sizes.keys() for d in result.shape):
            raise ShapeError(
                f"{callee.name} returns {result}, whose size its caller cannot know.",
                remedy="Bind that size in the caller, and pass it in.",
            )
    return tuple(type_.substitute(sizes) for type_ in callee.result_types)
