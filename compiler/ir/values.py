"""Tensor types, and the two things that an operator can be applied to: values and constants."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from tensorglass.compiler.arith.dims import Dim, as_dim, product, substitute_dim
from tensorglass.compiler.arith.expr import Var
from tensorglass.compiler.arith.extents import require_small_size
from tensorglass.compiler.diagnostics.errors import ShapeError
from tensorglass.compiler.ir.virtual_device import UNCONSTRAINED, VirtualDevice
from tensorglass.runtime.core.dtypes import Array, dtype_name, in_native_order, size_in_bytes
from tensorglass.runtime.core.once import cached_property

MAX_RANK = 32
MAX_ELEMENTS = 2**56  # far beyond any memory, and far enough below 2**63 that no index overflows


@dataclass(frozen=True, init=False)
class TensorType:
    shape: tuple[Dim, ...]
    dtype: str

    def __init__(self, shape: Iterable[Dim | str], dtype: str) -> None:
        object.__setattr__(self, "shape", tuple(map(as_dim, shape)))
        object.__setattr__(self, "dtype", dtype_name(dtype))
        known = [dim for dim in self.shape if isinstance(dim, int)]
        if len(known) < self.rank:
            for dim in self.shape:
                require_small_size(dim)
        if min(known, default=0) < 0:
            raise ShapeError(f"The type {self} has a negative size.", remedy="Check its sizes.")
        if self.rank > MAX_RANK or product(filter(None, known)) > MAX_ELEMENTS:
            raise ShapeError(
                f"The type {self} is too large.",
                remedy=f"A tensor has at most {MAX_RANK} axes and 2**56 elements.",
            )

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def tensors(self) -> tuple[TensorType, ...]:
        """Just this. For a tuple, see handles.py, it is those inside."""
        return (self,)

    @property
    def dims(self) -> tuple[Dim, ...]:
        return self.shape

    @property
    def size(self) -> Dim:
        """The number of elements."""
        return product(self.shape)

    @property
    def nbytes(self) -> Dim:
        return product((*self.shape, size_in_bytes(self.dtype)))

    @property
    def is_static(self) -> bool:
        """Whether no size is symbolic."""
        return all(isinstance(dim, int) for dim in self.shape)

    def substitute(self, sizes: Mapping[Var, Dim]) -> TensorType:
        return TensorType((substitute_dim(dim, sizes) for dim in self.shape), self.dtype)

    def __repr__(self) -> str:
        return f"{self.dtype}[{', '.join(map(str, self.shape)) or '()'}]"


@dataclass(frozen=True)
class Value:
    """A parameter, or the result of a binding. Its name is unique within its function."""

    name: str
    type: TensorType
    offset: int | None = None  # where it lives in the workspace, once memory is planned
    place: VirtualDevice = UNCONSTRAINED  # its device and scope, if stated or planned
    pool: str = ""  # the workspace that `offset` is in, unless that is the call's own

    def __hash__(self) -> int:
        return hash(self.name)


@dataclass(frozen=True, eq=False)
class Constant:
    """A tensor known at compile time. Its data is a read-only view of the array given."""

    name: str
    data: Array

    def __post_init__(self) -> None:
        view = in_native_order(self.data).view()
        view.flags.writeable = False
        object.__setattr__(self, "data", view)

    @cached_property
    def type(self) -> TensorType:
        return TensorType(self.data.shape, dtype_name(self.data.dtype))

    def __repr__(self) -> str:
        return f"Constant({self.name!r}, {self.type})"


Operand = Value | Constant


def place_of(operand: Operand) -> VirtualDevice:
    """A constant has no place of its own: each of its users gets it where it is needed."""
    return operand.place if isinstance(operand, Value) else UNCONSTRAINED
