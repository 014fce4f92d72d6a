"""Finding a NaN, and saying where it came from."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from tensorglass.runtime.builtins.tensors import Tensor
from tensorglass.runtime.core.dtypes import is_float
from tensorglass.runtime.vm.debugging.ledger import Ledger, State

_ORIGINS_SHOWN = 3


@dataclass(frozen=True)
class Sighting:
    tensor: str  # such as "r3", "c0" or "r1[0]"
    index: tuple[int, ...]  # of its first NaN

    def __str__(self) -> str:
        return f"{self.tensor} at index {list(self.index)}"


@dataclass(frozen=True)
class NanReport(Sighting):
    """A NaN that a call wrote or, if there is no `kernel`, that came in as an argument."""

    function: str
    position: int | None = None  # of the call
    kernel: str | None = None
    origins: tuple[str, ...] = ()
    inherited: tuple[Sighting, ...] = ()  # the call's arguments that held a NaN before it ran
    parameter: str | None = None

    def __str__(self) -> str:
        where = super().__str__()
        if self.kernel is None:
            return f"The argument {self.parameter!r} already holds a NaN: {where}."
        text = f"{self.kernel} wrote a NaN to {where}."
        if self.inherited:
            text += f" It was given one: {', '.join(map(str, self.inherited))}."
        else:
            text += " None of its arguments held one."
        if self.origins:
            hidden = len(self.origins) - _ORIGINS_SHOWN
            more = f" and {hidden} more" if hidden > 0 else ""
            text += f"\nFrom {'; '.join(self.origins[:_ORIGINS_SHOWN])}{more}"
        return text


def find_nans(tensors: Iterable[tuple[str, Tensor]], ledger: Ledger) -> tuple[Sighting, ...]:
    sightings = []
    for name, tensor in tensors:
        if not is_float(tensor.dtype) or ledger.state(tensor) is not State.WRITTEN:
            continue
        elements = tensor.numpy()
        # The minimum is NaN if any element is, and finding it needs no array of flags.
        if elements.size and np.isnan(elements.min()):
            index = np.unravel_index(np.isnan(elements).argmax(), elements.shape)
            sightings.append(Sighting(name, tuple(map(int, index))))
    return tuple(sightings)
