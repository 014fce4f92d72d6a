"""Reading and writing the plan of memory that the values of a function carry."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from math import inf, prod

from tensorglass.compiler.arith.bounds import Bounds
from tensorglass.compiler.arith.dims import Dim
from tensorglass.compiler.arith.expr import as_expr
from tensorglass.compiler.arith.polynomial import polynomial_of
from tensorglass.compiler.diagnostics.errors import DiagnosticError
from tensorglass.compiler.ir.graph import GraphFunction
from tensorglass.compiler.ir.values import Operand, TensorType, Value
from tensorglass.compiler.ir.virtual_device import memory_of
from tensorglass.runtime.core.dtypes import size_in_bytes

WorkspaceKey = tuple[str, str]  # a memory, and the name of a pool, or "" for the call's own

_NO_REAL_BOUND = 2**62


def values_of(function: GraphFunction) -> Iterator[Value]:
    yield from function.params
    for binding in function.bindings:
        yield from binding.results


def workspace_of(value: Value) -> WorkspaceKey:
    return memory_of(value.place), value.pool


def most_bytes(type_: TensorType, function: GraphFunction) -> int | None:
    """The size at the upper bounds that are checked when the function starts, if it has one."""
    if type_.is_static:
        lengths: list[float] = [int(dim) for dim in type_.shape if isinstance(dim, int)]
    else:
        checked = [each for each in function.bounds if each.symbol in function.sizes]
        bounded = (each for each in checked if each.highest < _NO_REAL_BOUND)
        bounds = Bounds({each.symbol: as_expr(each.highest + 1) for each in bounded})
        lengths = [_highest(dim, bounds) for dim in type_.shape]
    return None if inf in lengths else int(prod(lengths)) * size_in_bytes(type_.dtype)


def _highest(dim: Dim, bounds: Bounds) -> float:
    return max(bounds.interval(polynomial_of(as_expr(dim)))[1], 0)


def workspace_sizes(function: GraphFunction) -> dict[WorkspaceKey, int]:
    sizes: dict[WorkspaceKey, int] = {}
    for value in values_of(function):
        if value.offset is None:
            continue
        if (size := most_bytes(value.type, function)) is None:
            raise DiagnosticError(
                f"{value.name} is in the workspace, but its size has no bound.",
                remedy="Give its sizes bounds, or remove its offset.",
            )
        key = workspace_of(value)
        sizes[key] = max(sizes.get(key, 0), value.offset + size)
    return sizes


def with_offsets(function: GraphFunction, spots: Mapping[str, tuple[str, int]]) -> GraphFunction:
    """Give the values of these names a pool and an offset, and take them from all others."""
    new: dict[Operand, Value] = {}
    for value in values_of(function):
        pool, offset = spots.get(value.name, ("", None))
        if (pool, offset) != (value.pool, value.offset):
            new[value] = replace(value, pool=pool, offset=offset)
    if not new:
        return function
    bindings = tuple(
        replace(
            each,
            results=tuple(new.get(value, value) for value in each.results),
            args=tuple(new.get(arg, arg) for arg in each.args),
        )
        for each in function.bindings
    )
    params = tuple(new.get(param, param) for param in function.params)
    results = tuple(new.get(result, result) for result in function.results)
    return replace(function, params=params, bindings=bindings, results=results)
