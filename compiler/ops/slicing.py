"""slice: `x[start:stop:step]` on every axis, with Python's rules.

A negative bound counts from the end, None means "all the way", and a bound past either end stops
there. So a slice is in range whatever its symbolic sizes turn out to be.
"""

from typing import Any

from tensorglass.compiler.arith.dims import Dim, as_dim
from tensorglass.compiler.arith.expr import Expr, apply
from tensorglass.compiler.ir.operator import Kind
from tensorglass.compiler.ir.values import MAX_ELEMENTS, TensorType
from tensorglass.compiler.ops.checks import as_size, bad_attribute, is_nonnegative, one_per_axis
from tensorglass.compiler.ops.definition import Index, define
from tensorglass.compiler.te.tensor import Tensor
from tensorglass.runtime.core.dtypes import Array

Bound = Dim | None


def from_the_front(bound: Dim, size: Dim) -> Dim:
    if bound == size or is_nonnegative(bound):
        return bound
    if is_nonnegative(-1 - bound):
        return bound + size
    is_negative = apply("min", apply("max", 0 - bound, 0), 1)  # 1 or 0, known only at run time
    return bound + size * is_negative


def first_and_count(size: Dim, start: Bound, stop: Bound, step: int) -> tuple[Dim, Dim]:
    """The first index that a slice of one axis takes, and how many it takes."""
    # Each bound needs holding on one side only: past the other end, the slice is empty anyway.
    if step > 0:
        first = 0 if start is None else apply("max", from_the_front(start, size), 0)
        end = size if stop is None else apply("min", from_the_front(stop, size), size)
        distance = end - first
    else:
        first = size - 1 if start is None else apply("min", from_the_front(start, size), size - 1)
        end = -1 if stop is None else apply("max", from_the_front(stop, size), -1)
        distance = first - end
    if step == 1 and as_dim(distance) == size:
        return 0, size
    count = (distance + abs(step) - 1) // abs(step)
    return as_dim(first), as_dim(apply("max", count, 0))


def canonical_axis(size: Dim, start: Bound, stop: Bound, step: int) -> tuple[Bound, Bound]:
    if isinstance(size, int) and not isinstance(start, Expr) and not isinstance(stop, Expr):
        taken = range(size)[start:stop:step]
        if not taken:
            return 0, 0
        end = taken[-1] + (1 if step > 0 else -1)
        return taken[0], None if end < 0 else end
    # No axis is as long as MAX_ELEMENTS, so such a bound means "all the way".
    if step > 0:
        start = 0 if start in (None, -MAX_ELEMENTS) else start
        return start, size if stop in (None, MAX_ELEMENTS) else stop
    return None if start == MAX_ELEMENTS else start, None if stop == -MAX_ELEMENTS else stop


def limited(number: int) -> int:
    """Hold a number where arithmetic on it cannot overflow, and its meaning stays the same."""
    return max(-MAX_ELEMENTS, min(number, MAX_ELEMENTS))


def as_bound(name: str, value: object) -> Bound:
    if type(value) is int:
        return limited(value)
    return None if value is None else as_size(name, value)


def slice_attrs(x: TensorType, *, starts: object, stops: object, steps: object) -> dict[str, Any]:
    strides = (1,) * x.rank if steps is None else one_per_axis("steps", steps, x.rank)
    if any(type(step) is not int or step == 0 for step in strides):
        raise bad_attribute("steps", steps, "whole numbers other than 0")
    strides = tuple(map(limited, strides))
    firsts = [as_bound("starts", start) for start in one_per_axis("starts", starts, x.rank)]
    ends = [as_bound("stops", stop) for stop in one_per_axis("stops", stops, x.rank)]
    bounds = list(map(canonical_axis, x.shape, firsts, ends, strides))
    return {
        "starts": tuple(start for start, _ in bounds),
        "stops": tuple(stop for _, stop in bounds),
        "steps": strides,
    }


def slice_type(x: TensorType, *, starts: Any, stops: Any, steps: Any = None) -> TensorType:
    ranges = map(first_and_count, x.shape, starts, stops, steps)
    return TensorType((count for _, count in ranges), x.dtype)


def slice_compute(index: Index, x: Tensor, *, starts: Any, stops: Any, steps: Any) -> Expr:
    firsts = [first for first, _ in map(first_and_count, x.shape, starts, stops, steps)]
    return x[[first + i * step for first, i, step in zip(firsts, index, steps, strict=True)]]


def slice_reference(x: Array, *, starts: Any, stops: Any, steps: Any) -> Array:
    return x[tuple(map(slice, starts, stops, steps))]


slice_ = define(
    "slice", Kind.INDEX_MAP, slice_type, slice_compute, slice_reference, canonical_attrs=slice_attrs
)
