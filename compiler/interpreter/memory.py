"""Buffers, while many iterations of a kernel's loops run at once.

Every array in the kernel interpreter has the same axes: first the lanes of a vector, and then
one for each level of loop nesting. An axis has length 1 unless the values differ along it.
"""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tensorglass.compiler.arith.expr import Expr
from tensorglass.runtime.core.dtypes import Array, to_numpy

Values = Any  # an array with those axes, or a NumPy scalar that stands for the same everywhere
Mask = Array | None  # where a statement runs; None is everywhere


class Location(NamedTuple):
    position: Array  # row-major, within one copy of the buffer
    view: Array | None  # those very elements, if a view can reach them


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

    def locate(self, position: Values, try_view: bool) -> Location:
        """Where the elements at these row-major positions are."""
        if position.ndim == 0:
            position = position.reshape((1,) * self.elements.ndim)
        view = self._view(position) if try_view else None
        return Location(position, view)

    def _view(self, position: Array) -> Array | None:
        """Evenly spaced elements need no gathering and scattering: a view reaches them."""
        first = position.item(0)
        if position.size == 1:
            return self.elements[first : first + 1]
        steps, expected, stride = [], first, position.size
        for axis, length in enumerate(position.shape):
            stride //= length
            steps.append(position.item(stride) - first if length > 1 else 0)
            if length > 1:
                counts = np.arange(length).reshape(-1, *(1,) * (position.ndim - axis - 1))
                expected = expected + counts * steps[-1]
        if (len(position) > 1 and steps[0] == 0) or not np.all(position == expected):
            return None
        copies = self.elements[first : first + 1]
        strides = [
            step * self.copies * copies.itemsize + (between if count > 1 else 0)
            for step, count, between in zip(steps, copies.shape, copies.strides, strict=True)
        ]
        return as_strided(copies, np.broadcast_shapes(position.shape, copies.shape), strides)

    def _addresses(self, position: Array) -> Array:
        if self.copies == 1:
            return position
        copy = np.arange(self.copies).reshape(1, *self.batch)
        return np.asarray(position * self.copies + copy)

    def read(self, location: Location) -> Array:
        if location.view is not None:
            return location.view
        # Only inactive lanes can be out of range here.
        return self.flat.take(self._addresses(location.position), mode="clip")

    def write(self, location: Location, values: Values, mask: Mask, shape: tuple[int, ...]) -> None:
        """Store for all that is running, whose `shape` is the lanes and then the batch."""
        view = location.view
        if view is not None and view.shape == shape:
            if mask is None or (mask is self.mask and len(mask) == 1):
                view[...] = values
            else:
                np.copyto(view, values, where=mask)
            return
        addresses, values, active = np.broadcast_arrays(
            self._addresses(location.position), values, True if mask is None else mask
        )
        if mask is not None:
            addresses, values = addresses[active], values[active]
        self.flat[addresses] = values
