"""What the JSON header of an executable's file holds. Saved files depend on every key.

The blobs are the constants, in order, and then each kernel's object code and its LLVM text.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from math import prod

import numpy as np

from tensorglass.runtime.core.dtypes import DTYPES, Array, to_numpy
from tensorglass.runtime.core.errors import BadValueError
from tensorglass.runtime.core.processor import Processor
from tensorglass.runtime.executable.encoding import StoredFunction
from tensorglass.runtime.executable.gpu import GpuCode, check_gpu_code
from tensorglass.runtime.executable.kernel import Duration, Failure, Kernel
from tensorglass.runtime.executable.pools import MappedTensor, Pool
from tensorglass.runtime.executable.work import Nest, check_formula


@dataclass(frozen=True)
class StoredConstant:
    dtype: str
    shape: tuple[int, ...]
    device: str

    def array_in(self, blob: Array) -> Array:
        if self.dtype not in DTYPES:
            raise BadValueError(f"A constant has the unknown dtype {self.dtype!r}.")
        dtype = to_numpy(self.dtype).newbyteorder("<")
        if min(self.shape, default=0) >= 0 and prod(self.shape) * dtype.itemsize == len(blob):
            with suppress(ValueError):  # NumPy limits the rank, and the sizes of an empty array
                return blob.view(dtype).reshape(self.shape)
        raise BadValueError(f"{len(blob):,} bytes are no constant {self.dtype}{list(self.shape)}.")


@dataclass(frozen=True)
class StoredKernel:
    name: str
    symbol: str
    failures: tuple[Failure, ...]
    outputs: int
    work: tuple[Nest, ...]
    gpu: GpuCode | None
    duration: Duration

    @staticmethod
    def of(kernel: Kernel) -> "StoredKernel":
        if kernel.driver:
            raise BadValueError(
                f"The kernel {kernel.name} is a Python function, which cannot be saved.",
                remedy="Have the target's build function return a kernel, or save the IR text.",
            )
        return StoredKernel(*(getattr(kernel, each.name) for each in fields(StoredKernel)))

    def with_code(self, object_code: Array, llvm_text: Array) -> Kernel:
        for nest in self.work:
            for formula in (*nest.extents, *nest.conditions):
                check_formula(formula)
        if self.gpu:
            check_gpu_code(self.gpu)
        text = llvm_text.tobytes().decode(errors="replace")
        return Kernel(object_code=object_code.tobytes(), llvm_text=text, **vars(self))


@dataclass(frozen=True)
class Contents:
    processor: Processor
    functions: tuple[StoredFunction, ...]
    constants: tuple[StoredConstant, ...]
    kernels: tuple[StoredKernel, ...]
    pools: tuple[Pool, ...]
    mapped: tuple[MappedTensor, ...]
    scopes: dict[str, tuple[str, ...]]

    def with_blobs(self, blobs: Sequence[Array]) -> tuple[list[Array], list[Kernel]]:
        """The constants and the kernels."""
        if len(blobs) != (expected := len(self.constants) + 2 * len(self.kernels)):
            raise BadValueError(f"It has {len(blobs)} blobs, but describes {expected}.")
        rest = iter(blobs)
        constants = [constant.array_in(next(rest)) for constant in self.constants]
        return constants, [kernel.with_code(next(rest), next(rest)) for kernel in self.kernels]


def blobs_of(constants: Sequence[Array], kernels: Sequence[Kernel]) -> list[Array]:
    code = (each for kernel in kernels for each in (kernel.object_code, kernel.llvm_text.encode()))
    return [*constants, *(np.frombuffer(each, np.uint8) for each in code)]
