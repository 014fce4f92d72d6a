"""Snapshots of what registers hold. They are copies, so keeping one keeps no memory of the VM."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from tensorglass.runtime.builtins.closures import Closure
from tensorglass.runtime.builtins.tensors import Tensor, Workspace
from tensorglass.runtime.core.allocators import Storage
from tensorglass.runtime.core.devices import HOST, Device, Location
from tensorglass.runtime.core.dtypes import Array, is_float
from tensorglass.runtime.core.errors import BadValueError
from tensorglass.runtime.core.once import cached_property
from tensorglass.runtime.executable import TensorSpec
from tensorglass.runtime.vm.debugging.ledger import Ledger, State

Snapshot: TypeAlias = "int | TensorValue | WorkspaceValue | ClosureValue | tuple[Snapshot, ...]"


@dataclass(frozen=True, eq=False)
class TensorValue:
    dtype: str
    shape: tuple[int, ...]
    location: Location
    workspace_offset: int | None
    state: State
    _elements: Array | None  # None unless it is written

    @property
    def device(self) -> Device:
        return self.location.device

    @property
    def scope(self) -> str:
        return self.location.scope

    @cached_property
    def nan_count(self) -> int:
        if self._elements is None or not is_float(self.dtype):
            return 0
        return int(np.isnan(self._elements).sum())

    @cached_property
    def min(self) -> float | None:
        """NaNs are left out. None if that leaves nothing."""
        return self._extreme(np.fmin)

    @cached_property
    def max(self) -> float | None:
        return self._extreme(np.fmax)

    def numpy(self) -> Array:
        """Its values, if its state is "written"."""
        if self._elements is not None:
            return self._elements.copy()
        if self.state is State.UNWRITTEN:
            remedy = "Step past the call that writes it, and inspect it again."
        else:
            remedy = "Another tensor has taken its place. Restart, and stop earlier."
        raise BadValueError(f"The tensor has no values: it is {self.state}.", remedy=remedy)

    @property
    def summary(self) -> str:
        if self._elements is None:
            return str(self.state)
        if self._elements.size <= 1:
            return ", ".join(number_text(each) for each in self._elements.flat) or "empty"
        if self.min is None:
            return "all NaN"
        nans = f", {self.nan_count:,} NaN" if self.nan_count else ""
        return f"{number_text(self.min)} to {number_text(self.max)}{nans}"

    def __repr__(self) -> str:
        offset = self.workspace_offset
        place = "" if offset is None else f" at workspace+{offset}"
        return f"<{TensorSpec(self.dtype, self.shape)} on {self.location}{place}: {self.summary}>"

    def _extreme(self, choose: np.ufunc) -> float | None:
        if self._elements is None or self.nan_count == self._elements.size:
            return None
        extreme: float = choose.reduce(self._elements, axis=None).item()
        return extreme


@dataclass(frozen=True)
class WorkspaceValue:
    size: int
    location: Location

    def __repr__(self) -> str:
        return f"<workspace of {self.size:,} bytes on {self.location}>"


@dataclass(frozen=True)
class ClosureValue:
    function: str
    captured: tuple[Snapshot, ...]

    def __repr__(self) -> str:
        return f"<closure {self.function}, capturing {self.captured}>"


def snapshot(value: Any, ledger: Ledger) -> Snapshot:
    if isinstance(value, Tensor):
        state, offset = ledger.state(value), ledger.workspace_offset(value)
        elements = value.numpy().copy() if state is State.WRITTEN else None
        location = _location(value.owner)
        return TensorValue(value.dtype, value.shape, location, offset, state, elements)
    if isinstance(value, Workspace):
        return WorkspaceValue(value.size, _location(value))
    if isinstance(value, Closure):
        captured = tuple(snapshot(each, ledger) for each in value.captured)
        return ClosureValue(value.function.name, captured)
    if isinstance(value, tuple):
        return tuple(snapshot(field, ledger) for field in value)
    return int(value)


def number_text(number: Any) -> str:
    if isinstance(number, float | np.floating):
        return "NaN" if np.isnan(number) else f"{number:.4g}"
    return str(number)


def _location(owner: Storage | Workspace | Array) -> Location:
    storage = owner.storage if isinstance(owner, Workspace) else owner
    allocator = storage.allocator() if isinstance(storage, Storage) else None
    return allocator.location if allocator else HOST  # where borrowed arrays are
