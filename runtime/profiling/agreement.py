"""How far some results are from those that were expected."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorglass.runtime.core.closeness import allowed_error, largest_error
from tensorglass.runtime.core.dtypes import Array
from tensorglass.runtime.core.errors import BadValueError
from tensorglass.runtime.cuda.arrays import on_host


@dataclass(frozen=True)
class Agreement:
    """The largest absolute error, in the result for which it is worst beside the tolerance."""

    error: float | None  # None if NaN or infinity stands where it should not
    tolerance: float

    @property
    def is_close(self) -> bool:
        return self.error is not None and self.error <= self.tolerance

    def __str__(self) -> str:
        if self.error is None:
            return "differ, with NaN or infinity on one side"
        verdict = "agree" if self.is_close else "differ"
        return f"{verdict}: error {self.error:.2g}, tolerance {self.tolerance:.2g}"


def agreement(actual: object, expected: object) -> Agreement:
    """Each is an array, or a tuple, a list or a dict of them."""
    ours, theirs = list(_arrays(actual)), list(_arrays(expected))
    shapes = [[each.shape for each in side] for side in (ours, theirs)]
    if shapes[0] != shapes[1] or any(each.dtype.kind not in "biuf" for each in theirs):
        raise BadValueError(
            f"The results have the shapes {shapes[0]}, but numbers in {shapes[1]} were expected.",
            remedy="Give one array for each result, in order.",
        )
    found = [(largest_error(a, b), allowed_error(b)) for a, b in zip(ours, theirs, strict=True)]
    error, tolerance = max(found, key=lambda each: each[0] / (each[1] or 1e-300), default=(0, 0))
    return Agreement(error if math.isfinite(error) else None, tolerance)


def _arrays(value: Any) -> Iterator[Array]:
    if isinstance(value, tuple | list | Mapping):
        for field in value.values() if isinstance(value, Mapping) else value:
            yield from _arrays(field)
    else:
        # PyTorch refuses to make an array of a result that has a gradient.
        yield np.asarray(on_host(value.detach() if hasattr(value, "detach") else value))
