"""The arrays that a task's candidates are measured on, and the results that they must give."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from tensorglass.compiler.arith.expr import Var
from tensorglass.compiler.driver import build
from tensorglass.compiler.interpreter.kernels import concrete_shape
from tensorglass.compiler.ir.calls import explicit_sizes
from tensorglass.compiler.ir.loops import Kernel
from tensorglass.compiler.strategies.panels import Panels
from tensorglass.runtime.core.allocators import aligned_empty
from tensorglass.runtime.core.dtypes import Array, dtype_name, holds_floats
from tensorglass.runtime.core.errors import BadValueError, DivisionByZeroError, OutOfRangeError
from tensorglass.runtime.core.random_arrays import SAFE_INTEGERS, random_array
from tensorglass.runtime.vm.machine import self_contained

_BEYOND_CACHES = 96 << 20  # bytes
_SMALL_WEIGHTS = 4096
_LINE = 64
_INTEGERS = (range(10), *SAFE_INTEGERS)  # zeros and ones hide mistakes, so they come last


@dataclass(frozen=True)
class Problem:
    """All that a device needs to know of a task."""

    kernel: Kernel
    sizes: Mapping[Var, int]
    reference: Callable[..., object] | None
    constants: tuple[int, ...]
    model_bytes: int


class Inputs:
    def __init__(self, problem: Problem, is_checked: bool) -> None:
        self.problem = problem
        self.sizes = [problem.sizes[var] for var in explicit_sizes(problem.kernel)]
        self.expected: list[Array] = []
        for integers in _INTEGERS if is_checked else SAFE_INTEGERS[:1]:
            self.arrays = self._made_up(integers)
            try:
                self.expected = self._reference() if is_checked else []
            except (OutOfRangeError, DivisionByZeroError):
                continue
            return
        raise BadValueError("The kernel fails on made-up integers, whether they are 0 or 1.")

    @property
    def nbytes(self) -> int:
        return sum(each.nbytes for each in (*self.arrays, *self.expected))

    def packed_as(self, panels: Panels | None) -> list[Array]:
        arrays = list(self.arrays)
        if panels:
            arrays[panels.position] = panels.repacked(arrays[panels.position])
        return arrays

    def with_cold_weights(self, arrays: Sequence[Array]) -> Iterator[list[Array]]:
        """Arguments for call after call, with the weights as far away as they are in the model.

        Between two calls of a kernel, a model reads all its other weights. So each call here takes
        the next piece of an array of that size. The values are others, which changes no time.
        """
        span = min(self.problem.model_bytes, _BEYOND_CACHES)
        moving = [
            at
            for at in self.problem.constants
            if _SMALL_WEIGHTS <= arrays[at].nbytes <= span // 2
            if holds_floats(arrays[at]) or arrays[at].itemsize <= 2  # wider ones may be indices
        ]
        while True:
            yield [
                _store_of(dtype_name(each.dtype), span).next_like(each) if at in moving else each
                for at, each in enumerate(arrays)
            ]

    def _made_up(self, integers: Sequence[int]) -> list[Array]:
        random, arrays = np.random.default_rng(0), []
        for buffer in self.problem.kernel.inputs:
            shape = concrete_shape(buffer.shape, self.problem.sizes)
            values = random_array(shape, buffer.dtype, integers, random)
            arrays.append(aligned_empty(shape, dtype_name(values.dtype)))
            arrays[-1][...] = values
        return arrays

    def _reference(self) -> list[Array]:
        if self.problem.reference:
            return as_arrays(self.problem.reference(*(each.copy() for each in self.arrays)))
        naive = self_contained(build.compile(self.problem.kernel))["main"]
        return as_arrays(naive(*self.sizes, *self.arrays))


def as_arrays(results: object) -> list[Array]:
    """Copies in the host's memory."""
    listed: Any = results if isinstance(results, tuple | list) else [results]
    return [np.array(each.get() if hasattr(each, "get") else each) for each in listed]  # CuPy's


class _Store:
    """Stands for all the weights of a model."""

    def __init__(self, dtype: str, nbytes: int) -> None:
        pattern = random_array([_LINE], dtype, (0, 1), np.random.default_rng(0))
        self._array = aligned_empty((nbytes // pattern.nbytes + 1, _LINE), dtype)
        self._array[...] = pattern
        self._row = 0

    def next_like(self, array: Array) -> Array:
        rows = -(-array.size // _LINE)
        start = self._row if self._row + rows <= len(self._array) else 0
        self._row = start + rows
        return self._array[start : self._row].reshape(-1)[: array.size].reshape(array.shape)


_store_of = cache(_Store)
