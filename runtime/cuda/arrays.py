"""Other people's arrays in GPU memory: CuPy's own, and any that speak DLPack."""

import sys
from typing import Any

import numpy as np

from tensorglass.runtime.core.devices import Device, cuda
from tensorglass.runtime.core.dtypes import Array
from tensorglass.runtime.cuda.discovery import find_card, load_cupy

_DLPACK_CUDA = (2, 13)  # a GPU's own memory, and managed memory


def is_cupy_array(value: object) -> bool:
    cupy = sys.modules.get("cupy")
    return cupy is not None and isinstance(value, cupy.ndarray)


def cuda_device_of(value: Any) -> Device | None:
    """None for anything that is not on a GPU. This needs no CuPy."""
    if isinstance(value, np.ndarray | type) or not hasattr(value, "__dlpack_device__"):
        return None
    try:
        kind, number = value.__dlpack_device__()
    except (BufferError, RuntimeError, ValueError):
        return None
    return cuda(number) if kind in _DLPACK_CUDA else None


def as_cupy(value: Any, device: Device) -> Any:
    """A view. DLPack makes the current stream wait for whatever is still computing the value."""
    cupy = load_cupy()
    if isinstance(value, cupy.ndarray):
        return value
    with cupy.cuda.Device(device.id):
        return cupy.from_dlpack(value)


def dense_copy(array: Any) -> Any:
    """CuPy copies to the current device, which may not be the array's own."""
    with array.device:
        return array.copy()


def on_host(value: Any) -> Any:
    """A result, with NumPy copies in place of its CuPy arrays."""
    if isinstance(value, tuple):
        return tuple(map(on_host, value))
    if not is_cupy_array(value):
        return value
    with value.device:
        return value.get()


def start_of(array: Any) -> int:
    """The address of a NumPy or a CuPy array. CUDA never gives the two the same one."""
    return int(array.ctypes.data if isinstance(array, np.ndarray) else array.data.ptr)


def aligned_upload(contents: Array, device: Device, alignment: int) -> Any:
    """Copy bytes to a CuPy array that starts at a multiple of `alignment`."""
    find_card(device)
    cupy = load_cupy()
    with cupy.cuda.Device(device.id):
        padded = cupy.ndarray((contents.size + alignment,), np.uint8)
        array = padded[-padded.data.ptr % alignment :][: contents.size]
        array.set(contents)
        cupy.cuda.get_current_stream().synchronize()
    return array
