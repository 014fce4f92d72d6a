"""What registers hold during an export, and the builtins that work on such values.

With fixed shapes every size is a number, so shapes, tuples and views all vanish here.
"""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from tensorglass.runtime.builtins import sizes
from tensorglass.runtime.builtins.tensors import checked_bytes
from tensorglass.runtime.core.dtypes import Array, size_in_bytes, to_numpy
from tensorglass.runtime.core.errors import BadValueError
from tensorglass.runtime.executable import Builtin
from tensorglass.runtime.export.program import Clear, Copy, Step, Tensor, whole_region


class NotExportableError(BadValueError):
    """A program that needs something which only the virtual machine has."""

    def __init__(self, cause: str, place: str = "", remedy: str = "") -> None:
        super().__init__(cause, place, remedy or "Run it with tg.VirtualMachine instead.")


@dataclass(frozen=True)
class Unknown:
    """A size that is read from this one element at run time. Only a branch can use it."""

    element: Tensor


class Builtins:
    """Those that move bytes add to `steps`."""

    def __init__(self, steps: list[Step]) -> None:
        self.steps = steps
        self.table: dict[str, Callable[..., Any]] = {
            Builtin.ALLOC_WORKSPACE: lambda size: self.alloc_tensor("u8", size),
            Builtin.TENSOR_AT: _view,
            Builtin.ALLOC_TENSOR: self.alloc_tensor,
            Builtin.ALLOC_STORAGE: self.alloc_storage,
            Builtin.TENSOR_IN: lambda *args: _view(*args[:3], *_known_sizes(args[3])),
            Builtin.RELEASE: lambda value: None,
            Builtin.MOVE: lambda value: value,
            Builtin.RESHAPE: _reshape,
            Builtin.RESHAPE_BY: lambda tensor, shape: _reshape(tensor, *_known_sizes(shape)),
            Builtin.COPY: self.copy,
            Builtin.COPY_TO_DEVICE: lambda value, device: self.copy(value),
            Builtin.COPY_INTO: lambda source, device, into: self.copy_into(source, into),
            Builtin.DIMENSION: sizes.dimension,
            Builtin.READ_SIZE: _read_size,
            Builtin.ADD: sizes.add,
            Builtin.SUB: sizes.sub,
            Builtin.MUL: sizes.mul,
            Builtin.FLOORDIV: sizes.floordiv,
            Builtin.MOD: sizes.mod,
            Builtin.MIN: min,
            Builtin.MAX: max,
            Builtin.CHECK_SIZE: sizes.check_size,
            Builtin.MAKE_TUPLE: lambda *values: values,
            Builtin.TUPLE_ITEM: operator.getitem,
        }

    def alloc_tensor(self, dtype: str, *shape: int) -> Tensor:
        checked_bytes(dtype, shape)
        return whole_region("", "loose", dtype, shape)

    def alloc_storage(self, size: int) -> Tensor:
        storage = self.alloc_tensor("u8", size)
        self.steps.append(Clear((storage,)))
        return storage

    def copy(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(self.copy, value))
        if value.region.kind == "constant":
            return value  # nothing ever overwrites it
        return self.copy_into(value, self.alloc_tensor(value.dtype, *value.shape))

    def copy_into(self, source: Tensor, destination: Tensor) -> Tensor:
        self.steps.append(Copy((source, destination)))
        return destination


def depends_on_data() -> NotExportableError:
    return NotExportableError(
        "Cannot export a size that is read from a tensor while the program runs.",
        remedy="Make it a constant, or run the program with tg.VirtualMachine.",
    )


def _view(storage: Tensor, offset: int, dtype: str, *shape: int) -> Tensor:
    end, start = offset + checked_bytes(dtype, shape), storage.offset + offset
    if offset < 0 or end > storage.nbytes or start % size_in_bytes(dtype):
        raise BadValueError(f"Bytes {offset} to {end} are no view of {storage.nbytes} bytes.")
    storage.region.alignment = max(storage.region.alignment, size_in_bytes(dtype))
    return Tensor(storage.region, start, dtype, shape)


def _reshape(tensor: Tensor, *shape: int) -> Tensor:
    if shape.count(-1) == 1 and (others := -math.prod(shape)) > 0:
        shape = tuple(tensor.elements // others if size == -1 else size for size in shape)
    if checked_bytes(tensor.dtype, shape) != tensor.nbytes:
        raise BadValueError(f"Cannot reshape {tensor.shape} to {shape}.")
    return replace(tensor, shape=shape)


def _contents(tensor: Tensor) -> Array | None:
    """The elements of a constant. Those of any other tensor are not known yet."""
    array = tensor.region.contents.get(tensor.offset)
    return array if array is not None and array.dtype == to_numpy(tensor.dtype) else None


def _known_sizes(tensor: Tensor) -> list[int]:
    if not tensor.elements:
        return []
    if (contents := _contents(tensor)) is None:
        raise depends_on_data()
    return [int(size) for size in contents.flat[: tensor.elements]]


def _read_size(tensor: Tensor, index: int) -> int | Unknown:
    element = _view(tensor, index * size_in_bytes(tensor.dtype), tensor.dtype)
    contents = _contents(tensor)
    return Unknown(element) if contents is None else int(contents.flat[index])
