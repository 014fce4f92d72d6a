"""Between PyTorch's CUDA tensors and CuPy's arrays, which share their memory and their stream."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch

from tensorglass.compiler.frontends.pytorch.tensors import as_array, as_torch
from tensorglass.runtime.core.devices import Device, cuda
from tensorglass.runtime.core.dtypes import to_numpy
from tensorglass.runtime.cuda.arrays import as_cupy
from tensorglass.runtime.cuda.discovery import load_cupy


class _StreamHandle(NamedTuple):
    """The protocol by which CuPy takes a stream. Only the latest PyTorch speaks it itself."""

    pointer: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.pointer


@contextmanager
def on_pytorchs_stream(device: Device) -> Iterator[None]:
    """Our kernels then queue up behind PyTorch's, and its next ones behind ours."""
    library = load_cupy().cuda
    pointer = torch.cuda.current_stream(device.id).cuda_stream
    with torch.cuda.device(device.id), library.Device(device.id):
        if hasattr(library.Stream, "from_external"):
            stream = library.Stream.from_external(_StreamHandle(pointer))
        else:  # before CuPy 14
            stream = library.ExternalStream(pointer, device.id)
        with stream:
            yield


def as_argument(tensor: torch.Tensor) -> Any:
    """A NumPy or a CuPy array."""
    if not tensor.is_cuda:
        return as_array(tensor)
    device, dense = cuda(tensor.device.index), tensor.detach().resolve_neg().contiguous()
    if dense.dtype is torch.bfloat16:
        return as_cupy(dense.view(torch.int16), device).view(to_numpy("bf16"))
    return as_cupy(dense, device)


def as_result(array: Any, gpu: Device | None) -> torch.Tensor:
    """What is computed from sizes alone comes from the host, even in a model on a GPU."""
    tensor = as_torch(array)
    return tensor.to(str(gpu)) if gpu and isinstance(array, np.ndarray) else tensor
