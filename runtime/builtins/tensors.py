"""Tensors as the virtual machine holds them, and the builtins that make them."""

import ctypes
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorglass.runtime.core.allocators import Allocator, BorrowedStorage, Storage
from tensorglass.runtime.core.devices import HOST, Location, host_memory_bytes, parse_location
from tensorglass.runtime.core.dtypes import DTYPES, Array, size_in_bytes, to_numpy
from tensorglass.runtime.core.errors import BadValueError, OutOfMemoryError
from tensorglass.runtime.core.once import cached_property
from tensorglass.runtime.cuda.allocators import GpuBlock
from tensorglass.runtime.cuda.arrays import dense_copy, start_of
from tensorglass.runtime.cuda.gpu import Gpu
from tensorglass.runtime.executable.gpu import TENSOR_ALIGNMENT

_LARGEST_BYTES = 2**63 - 1
_ELEMENT_BYTES = {name: size_in_bytes(name) for name in DTYPES}
_view_of_buffer: Callable[[Any], Any] = (ctypes.c_char * 0).from_buffer


@dataclass(slots=True, eq=False)
class Workspace:
    """Storage that a function's intermediate tensors share, at offsets that the compiler chose."""

    storage: Storage
    size: int
    alignment: int = 1  # if it needs more than its storage has, it starts a little way in

    @property
    def address(self) -> int:
        return self.storage.address + -self.storage.address % self.alignment


@dataclass(slots=True, eq=False, weakref_slot=True)
class Tensor:
    """Dense, row-major elements at an address. Far cheaper to make than a NumPy array."""

    address: int
    dtype: str
    shape: tuple[int, ...]
    # What keeps the memory alive: the tensor's own storage, a workspace, or a borrowed array.
    owner: Storage | Workspace | Array

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * _ELEMENT_BYTES[self.dtype]

    @property
    def gpu(self) -> Gpu | None:
        """The one that it is on. Only there does its address mean anything."""
        storage = self.owner.storage if isinstance(self.owner, Workspace) else self.owner
        return storage.block.gpu if isinstance(storage, Storage) else None

    @property
    def __array_interface__(self) -> dict[str, Any]:
        return {
            "version": 3,
            "data": (self.address, False),
            "typestr": to_numpy(self.dtype).str,
            "shape": self.shape,
        }

    def numpy(self) -> Array:
        """Return a view, which keeps this tensor's memory alive. From a GPU, it is a copy."""
        if self.gpu:
            copy = np.empty(self.shape, to_numpy(self.dtype))
            copy_elements(borrow(copy, self.dtype), self)
            return copy
        array = np.asarray(self)
        # The interface can describe bf16 only as two raw bytes.
        return array.view(to_numpy("bf16")) if self.dtype == "bf16" else array

    def view(self) -> Array:
        """Return a view wherever it is: on a GPU, a CuPy array."""
        gpu = self.gpu
        return (
            gpu.view(self.address, self.shape, to_numpy(self.dtype), self) if gpu else self.numpy()
        )


def address_of(array: Array) -> int:
    try:
        # This takes a quarter of the time of the usual way, but only accepts writable arrays
        # of NumPy's own dtypes.
        return ctypes.addressof(_view_of_buffer(array))
    except (TypeError, ValueError):
        return array.ctypes.data


def borrow(array: Array, dtype: str) -> Tensor:
    """Let kernels read an array, copying it only if it is not laid out as they expect."""
    flags = array.flags
    if not (flags.c_contiguous and flags.aligned and array.dtype.isnative):
        # A broadcast view can stand for more bytes than the machine has.
        if array.nbytes > host_memory_bytes():
            raise OutOfMemoryError(f"An array of shape {array.shape} does not fit in memory.")
        array = np.array(array, to_numpy(dtype), order="C")
    return Tensor(address_of(array), dtype, array.shape, array)


def borrow_on_gpu(array: Any, dtype: str, allocator: Allocator) -> Tensor:
    """Likewise for a CuPy array."""
    if not array.flags.c_contiguous or start_of(array) % TENSOR_ALIGNMENT:
        array = dense_copy(array)
    block = GpuBlock(allocator.gpu, start_of(array), array.nbytes, array)
    return lent(Tensor(block.address, dtype, array.shape, BorrowedStorage(block, allocator)))


def copy_elements(destination: Tensor, source: Tensor) -> None:
    to, origin = destination.gpu, source.gpu
    ends = (destination.address, source.address, source.nbytes)
    if to is None:
        (origin.download if origin else ctypes.memmove)(*ends)
    elif origin is None:
        to.upload(*ends)
    elif origin.device == to.device:
        to.copy(*ends)
    else:
        copy_elements(destination, borrow(source.numpy(), source.dtype))


def copy_into(source: Tensor, device: str, destination: Tensor) -> Tensor:
    if (source.dtype, source.shape) != (destination.dtype, destination.shape):
        raise BadValueError(f"A tensor of shape {source.shape} does not fit its place on {device}.")
    copy_elements(destination, source)
    return destination


def checked_bytes(dtype: str, shape: tuple[int, ...]) -> int:
    """Return the size of a tensor, refusing a shape that no tensor can have."""
    size = _ELEMENT_BYTES[dtype]
    for length in shape:
        if length < 0:
            raise BadValueError(f"The shape {shape} has a negative dimension.")
        # Even in an empty tensor, the strides must fit in 64 bits.
        size *= length or 1
    if size > _LARGEST_BYTES:
        raise OutOfMemoryError(f"No tensor can be as large as {dtype}{list(shape)}.")
    return 0 if 0 in shape else size


def tensor_at(workspace: Workspace, offset: int, dtype: str, *shape: int) -> Tensor:
    end = offset + checked_bytes(dtype, shape)
    if offset < 0 or end > workspace.size:
        raise BadValueError(
            f"Bytes {offset} to {end} lie outside a workspace of {workspace.size} bytes."
        )
    return Tensor(workspace.address + offset, dtype, shape, workspace)


def reshape(tensor: Tensor, *shape: int) -> Tensor:
    if checked_bytes(tensor.dtype, shape) != tensor.nbytes:
        raise BadValueError(
            f"Cannot reshape {tensor.shape} to {shape}: "
            f"{math.prod(tensor.shape)} elements are not {math.prod(shape)}."
        )
    return Tensor(tensor.address, tensor.dtype, shape, tensor.owner)


def reshape_by(tensor: Tensor, sizes: Tensor) -> Tensor:
    shape = sizes.numpy().reshape(-1).tolist()
    if shape.count(-1) == 1 and (known := -math.prod(shape)) > 0:
        shape[shape.index(-1)] = math.prod(tensor.shape) // known
    return reshape(tensor, *shape)


def tensor_in(storage: Tensor, offset: int, dtype: str, sizes: Tensor) -> Tensor:
    shape = tuple(sizes.numpy().reshape(-1).tolist())
    end = offset + checked_bytes(dtype, shape)
    if offset < 0 or end > storage.nbytes or (storage.address + offset) % _ELEMENT_BYTES[dtype]:
        raise BadValueError(
            f"Bytes {offset} to {end} are misaligned, or outside a storage of {storage.nbytes}."
        )
    return Tensor(storage.address + offset, dtype, shape, storage.owner)


def lent(tensor: Tensor) -> Tensor:
    """The same tensor, for one that outlives a call: a result that shares its memory is copied."""
    if not isinstance(tensor.owner, Storage):
        return tensor
    owner = Workspace(tensor.owner, tensor.owner.block.size)
    return Tensor(tensor.address, tensor.dtype, tensor.shape, owner)


class Memory:
    """The builtins that allocate, in one of a machine's memories: by default, its first."""

    def __init__(self, allocators: dict[Location, Allocator], device: str = "") -> None:
        self.allocators = allocators
        self.allocator = allocators[parse_location(device) if device else next(iter(allocators))]

    @cached_property
    def gpus(self) -> dict[str, Gpu]:
        on_gpus = (each.gpu for each in self.allocators.values() if each.gpu)
        return {str(gpu.device): gpu for gpu in on_gpus}

    def on(self, device: str) -> "Memory":
        return Memory(self.allocators, device)

    def beside(self, tensor: Tensor) -> "Memory":
        """Where a copy stays on the same GPU, or off any."""
        if gpu := tensor.gpu:
            return self.on(str(gpu.device))
        return self.on(str(HOST)) if self.allocator.gpu else self

    def alloc_workspace(self, size: int) -> Workspace:
        return Workspace(self.allocator.allocate(size), size)

    def alloc_tensor(self, dtype: str, *shape: int) -> Tensor:
        storage = self.allocator.allocate(checked_bytes(dtype, shape))
        return Tensor(storage.address, dtype, shape, storage)

    def alloc_storage(self, size: int) -> Tensor:
        storage = self.alloc_tensor("u8", size)
        if gpu := storage.gpu:
            gpu.clear(storage.address, size)
        else:
            ctypes.memset(storage.address, 0, size)
        return storage

    def copy(self, tensor: Tensor) -> Tensor:
        storage = self.allocator.allocate(tensor.nbytes)
        copy = Tensor(storage.address, tensor.dtype, tensor.shape, storage)
        copy_elements(copy, tensor)
        return copy

    def copy_to_device(self, value: Any, device: str) -> Any:
        if isinstance(value, tuple):
            return tuple(self.copy_to_device(field, device) for field in value)
        return self.on(device).copy(value)
