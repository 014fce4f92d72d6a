"""A modelled cost for a matrix product's schedules, on a made-up machine.

It stands in for a clock, so that a search can be judged by its trials alone. It is a formula with
the shape of a real landscape, and predicts nothing about any real processor.
"""

from collections.abc import Mapping
from itertools import product
from math import inf
from typing import Any, NamedTuple

import numpy as np

from tensorglass.compiler.tuning.space import ConfigSpace
from tensorglass.runtime.core.dtypes import Array
from tensorglass.workbench.course.catalog.loop_counts import LANES

SPACE = ConfigSpace(
    {
        "rows": tuple(range(1, 13)),
        "vectors": (1, 2, 3, 4, 5),
        "unroll": (1, 2, 4, 8, 16),
        "block": (16, 32, 64, 128, 256, 512, 1024),  # steps of the sum in one panel
        "packed": (False, True),
        "prefetch": (0, 1, 2, 4, 8),  # steps ahead
    }
)

_DEPTH = 1024
_ADDITION_CYCLES = 4
_MEMORY_CYCLES = 20


class Machine(NamedTuple):
    """With the sizes of the product that runs on it."""

    registers: int
    cache_kib: int
    rows: int
    columns: int


def modelled_cycles(machine: Machine) -> Array:
    """For every config of `SPACE`, by its index."""
    # `product` varies its last argument fastest, and an index its first knob.
    configs = np.array(list(product(*reversed(SPACE.knobs.values()))))
    return _cycles(machine, dict(zip(reversed(SPACE.knobs), configs.T, strict=True)))


def _cycles(machine: Machine, knobs: Mapping[str, Any]) -> Array:
    rows, vectors, unroll, block = (knobs[x] for x in ("rows", "vectors", "unroll", "block"))
    sums, loads = rows * vectors, rows + vectors
    step = np.maximum(sums / 2, _ADDITION_CYCLES) + loads / 4
    jump = 2 / unroll
    long_code = np.maximum(unroll * (sums + loads) - 128, 0) / 200
    # The part of a panel that overflows the cache is fetched again for every tile.
    overflow = np.maximum(1 - 1024 * machine.cache_kib / (block * vectors * LANES * 4), 0)
    fetching = vectors * (4 * overflow + np.where(knobs["packed"], 0, 0.4))
    waiting = np.maximum(_MEMORY_CYCLES - knobs["prefetch"] * step, 0) / 10 + knobs["prefetch"] / 16
    saving_sums = 8 * sums / block
    strips = np.ceil(machine.rows / rows)
    packing = knobs["packed"] * 6 * vectors / strips
    steps = _DEPTH * strips * np.ceil(machine.columns / (vectors * LANES))
    cycles = steps * (step + jump + long_code + fetching + waiting + saving_sums + packing)
    return np.where(sums + vectors + 1 > machine.registers, inf, cycles.round())
