"""A kernel for a GPU, and how it is launched.

It is one PTX module with one entry for each launch. The launches run in order on one stream, and
all take the same parameters, each of 64 bits:

    the addresses of the inputs, then of the outputs     dense, row-major, aligned to 16 bytes
    the sizes
    the addresses of the temporaries                     global memory that only this call uses
    the address of the status
    a code that stands for this call

The status is three 64-bit words in global memory: `failure`, `value` and `limit`. To fail, a
thread changes `failure` from 0 to `code + n` with an atomic compare-and-swap, where `n` is one more
than an index into the kernel's `failures`. The thread that wins stores `value` and `limit`.

The host reads the status only when it has to wait for the GPU anyway. So the kernels after a failed
one still run, and must stay in bounds whatever their inputs hold.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from tensorglass.runtime.core.errors import BadValueError
from tensorglass.runtime.executable.work import Formula, check_formula, evaluate_formula

TENSOR_ALIGNMENT = 16  # the widest load of one thread
STATUS_WORDS = 3
WARP_SIZE = 32


@dataclass(frozen=True)
class Launch:
    symbol: str  # the name of the PTX entry
    # Blocks along x, y and z, as formulas of the kernel's sizes. An empty grid is not launched.
    grid: tuple[Formula, Formula, Formula]
    block: tuple[int, int, int]  # threads along x, y and z
    # Dynamic shared memory: `.extern .shared`. What the PTX declares with a size is not counted.
    shared_bytes: int = 0

    def grid_for(self, sizes: Sequence[int]) -> tuple[int, ...]:
        return tuple(max(evaluate_formula(extent, sizes), 0) for extent in self.grid)


@dataclass(frozen=True)
class GpuCode:
    architecture: str  # the oldest that runs it, such as "sm_80"
    ptx: str = field(repr=False)
    launches: tuple[Launch, ...]
    size_count: int = 0  # how many of the call's arguments, the last ones, are sizes
    temporaries: tuple[Formula, ...] = ()  # the bytes of each, as a formula of the sizes


def check_gpu_code(code: GpuCode) -> None:
    if not re.fullmatch("sm_[0-9]+", code.architecture):
        raise BadValueError(f"{code.architecture!r} is no architecture of a GPU.")
    for formula in (*code.temporaries, *(extent for each in code.launches for extent in each.grid)):
        check_formula(formula, code.size_count)
