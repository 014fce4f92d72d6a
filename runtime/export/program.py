"""A function with nothing left to look up: a list of steps, on tensors at known offsets."""

import math
from dataclasses import dataclass, field
from typing import Literal

from tensorglass.runtime.core.dtypes import Array, size_in_bytes
from tensorglass.runtime.executable import Kernel

# A loose region is one that the VM would allocate. storage.py finds each a home in another.
RegionKind = Literal["workspace", "constant", "input", "output", "loose"]


@dataclass(eq=False)
class Region:
    """A run of bytes whose address the application gives: a pool, an input or an output."""

    name: str
    kind: RegionKind
    size: int
    alignment: int
    contents: dict[int, Array] = field(default_factory=dict)  # of a constant pool, by offset


@dataclass(frozen=True)
class Tensor:
    region: Region
    offset: int
    dtype: str
    shape: tuple[int, ...]

    @property
    def elements(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.elements * size_in_bytes(self.dtype)


def whole_region(name: str, kind: RegionKind, dtype: str, shape: tuple[int, ...]) -> Tensor:
    """A tensor with a region to itself."""
    element = size_in_bytes(dtype)
    return Tensor(Region(name, kind, math.prod(shape) * element, element), 0, dtype, shape)


@dataclass(frozen=True)
class Step:
    tensors: tuple[Tensor, ...]


@dataclass(frozen=True)
class CallKernel(Step):
    kernel: Kernel
    sizes: tuple[int, ...]
    origins: tuple[str, ...]


@dataclass(frozen=True)
class Copy(Step):
    """From the first tensor to the second."""


@dataclass(frozen=True)
class Clear(Step):
    """Fill the tensor with zeros."""


@dataclass(frozen=True)
class Then(Step):
    """Skip to the matching `Else` if the tensor's one element is zero."""


@dataclass(frozen=True)
class Else(Step):
    pass


@dataclass(frozen=True)
class EndIf(Step):
    pass


@dataclass(frozen=True)
class Program:
    pools: list[Region]
    inputs: list[tuple[str, Tensor]]  # by name, with tuples taken apart
    outputs: list[tuple[str, Tensor]]
    steps: list[Step]
    io_in_workspace: bool

    @property
    def kernels(self) -> list[Kernel]:
        calls = (step for step in self.steps if isinstance(step, CallKernel))
        return list({call.kernel.name: call.kernel for call in calls}.values())
