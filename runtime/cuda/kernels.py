"""Calling a kernel on a GPU, by the convention of executable/gpu.py."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from tensorglass.runtime.core.allocators import Allocator
from tensorglass.runtime.core.errors import BadValueError, DeviceError, Error
from tensorglass.runtime.cpu.kernels import failure_error
from tensorglass.runtime.cuda.gpu import Gpu, Work
from tensorglass.runtime.executable import GpuCode, Kernel
from tensorglass.runtime.executable.gpu import TENSOR_ALIGNMENT
from tensorglass.runtime.executable.work import evaluate_formula

_LARGEST_GRID = (2**31 - 1, 65535, 65535)


class CudaKernel:
    def __init__(self, kernel: Kernel, allocator: Allocator) -> None:
        assert kernel.gpu
        self.kernel, self._code, self._allocator = kernel, kernel.gpu, allocator
        self.gpu: Gpu = allocator.gpu
        card, architecture = self.gpu.card, self._code.architecture
        if card.capability < int(architecture.removeprefix("sm_")):
            raise DeviceError(
                f"{self.gpu.device} ({card}) is too old for code compiled for {architecture}.",
                remedy=f'Compile with target="{card.target}".',
            )
        with self.gpu.in_use():
            module = self.gpu.load(self._code.ptx)
            self._functions = [module.get_function(each.symbol) for each in self._code.launches]
        self._grids_for = lru_cache(64)(partial(_grids, self._code))

    def called_from(self, place: str) -> Callable[..., None]:
        """A failure shows only later, so each call in a program tells the GPU which it is."""
        return partial(self._call, self.gpu.status_words(partial(_explain, self.kernel, place)))

    def _call(self, status: tuple[int, int], *arguments: Any) -> None:
        code, count = self._code, len(arguments) - self._code.size_count
        tensors, sizes = arguments[:count], arguments[count:]
        for tensor in tensors:
            # On the GPU, this fault would end all use of CUDA in the process.
            if tensor.address % TENSOR_ALIGNMENT and tensor.nbytes:
                cause = f"A tensor on {self.gpu.device} is not aligned to {TENSOR_ALIGNMENT} bytes."
                raise BadValueError(cause, remedy="Raise the alignment of its pool or its offset.")
        lengths = (max(evaluate_formula(each, sizes), 0) for each in code.temporaries)
        temporaries = list(map(self._allocator.allocate, lengths))
        values = (*(t.address for t in tensors), *sizes, *(t.address for t in temporaries), *status)
        shared = (tuple(map(np.int64, values)), bool(self.kernel.failures), (tensors, temporaries))
        for launch, function, grid in zip(
            code.launches, self._functions, self._grids_for(sizes), strict=True
        ):
            if all(grid):  # CuPy would launch one block in place of none
                self.gpu.launch(Work(function, grid, launch.block, launch.shared_bytes, *shared))


def _grids(code: GpuCode, sizes: tuple[int, ...]) -> list[tuple[int, ...]]:
    grids = [launch.grid_for(sizes) for launch in code.launches]
    for grid in filter(all, grids):
        if any(count > most for count, most in zip(grid, _LARGEST_GRID, strict=True)):
            cause = f"These sizes need a grid of {grid} blocks, and the limit is {_LARGEST_GRID}."
            raise BadValueError(cause, remedy="Use smaller inputs, or bind long loops to block_x.")
    return grids


def _explain(kernel: Kernel, place: str, failure: int, value: int, limit: int) -> Error:
    error = failure_error(kernel, failure, value, limit)
    return type(error)(error.cause, place, error.remedy)
