"""Buffers, while many iterations of a kernel's loops run at once.

Every array in the kernel interpreter has the same axes: first the lanes of a vector, and then
one for each level of loop nesting. An axis has length 1 unless the values differ along it.
"""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from tensorglass.compiler.arith.expr import Expr
from tensorglass.runtime.core.dtypes import Array, to_numpy

Values = Any  # an array with those axes, or a NumPy scalar that stands for the same everywhere
Mask = Array | None  # where a statement runs; None is everywhere
Location = slice | Array  # a run of elements that is the same for all iterations, or addresses


def poison(array: Array) -> Array:
    """Fill memory so that reading it before it is written shows in the result."""
    array[...] = {"f": np.nan, "b": True}.get(array.dtype.kind, 113)
    return array


def uninitialised(shape: Sequence[int], dtype: str) -> Array:
    return poison(np.empty(shape, to_numpy(dtype)))


class Storage:
    """A buffer's elements: one copy for each iteration in the `batch` that allocated it."""

    def __init__(
        self, data: Array, shape: tuple[int, ...], batch: tuple[int, ...], mask: Mask = None
    ) -> None:
        self.shape = shape
        self.size = prod(shape)
        self.batch = batch
        self.mask = mask  # the iterations that allocated it; no other ever reads its own copy
        self.flat = data.reshape(-1)
        self.elements = self.flat.reshape(self.size, *batch)
        self.copies = prod(batch)
        self.locations: dict[Expr, Location] = {}  # remembered by the evaluator

    def locate(self, position: Values) -> Location:
        """Where the elements at these row-major positions are."""
        lanes = position.size
        if position.ndim == 0 or len(position) == lanes:
            first = position.item(0)
            is_run = lanes == 1 or position.ravel().tolist() == list(range(first, first + lanes))
            if is_run and 0 <= first <= self.size - lanes:
                return slice(first, first + lanes)
        return self.addresses(position)

    def addresses(self, position: Values) -> Array:
        if self.copies == 1 and position.ndim:
            return np.asarray(position)
        return np.asarray(position * self.copies + np.arange(self.copies).reshape(1, *self.batch))

    def read(self, location: Location) -> Array:
        if isinstance(location, slice):
            return self.elements[location]
        return self.flat.take(location, mode="clip")  # only inactive lanes are out of range

    def write(self, location: Location, values: Values, mask: Mask, batch: tuple[int, ...]) -> None:
        if isinstance(location, slice):
            if batch == self.batch:
                if mask is None or (mask is self.mask and len(mask) == 1):
                    self.elements[location] = values
                else:
                    np.copyto(self.elements[location], values, where=mask)
                return
            run = np.arange(location.start, location.stop)
            location = self.addresses(run.reshape(-1, *(1 for _ in batch)))
        if mask is not None:
            location, values, active = np.broadcast_arrays(location, values, mask)
            location, values = location[active], values[active]
        elif location.shape != values.shape:
            location, values = np.broadcast_arrays(location, values)
        self.flat[location] = values
