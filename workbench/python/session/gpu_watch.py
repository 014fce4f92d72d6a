"""Watch one GPU kernel on the simulator, by itself and on made-up inputs."""

from contextlib import suppress
from math import prod

import numpy as np

from tensorglass.compiler.arith.dims import evaluate_dim
from tensorglass.compiler.driver.gpu_checking.checked_kernel import CheckedKernel, Stopped
from tensorglass.compiler.driver.gpu_checking.report import KernelReport
from tensorglass.compiler.ir.loops import Kernel
from tensorglass.runtime.core.allocators import aligned_empty
from tensorglass.runtime.core.dtypes import is_float, size_in_bytes
from tensorglass.runtime.core.errors import BadValueError, DivisionByZeroError

SIZE = 64  # of each symbolic dimension
BLOCKS = 2  # that are watched in each launch: the first, and the last with its partial tile

_MOST_BYTES = 2**29
_MOST_FLOPS = 2 * 10**10  # the blocks that are not watched still run


def watch(kernel: Kernel) -> KernelReport:
    sizes = dict.fromkeys(kernel.sizes, SIZE)
    shapes = [tuple(max(evaluate_dim(d, sizes), 0) for d in b.shape) for b in kernel.params]
    pairs = list(zip(kernel.params, shapes, strict=True))
    flops = kernel.flops if isinstance(kernel.flops, int) else 0
    if flops > _MOST_FLOPS or sum(prod(s) * size_in_bytes(b.dtype) for b, s in pairs) > _MOST_BYTES:
        raise BadValueError(
            f"{kernel.name} is too large to simulate here.",
            remedy="Compile for smaller shapes, or call tg.check_gpu.",
        )

    def run(integer: int) -> KernelReport:
        checked = CheckedKernel(kernel, BLOCKS)
        arrays = [aligned_empty(shape, buffer.dtype) for buffer, shape in pairs]
        for buffer, array in zip(kernel.params, arrays, strict=True):
            np.copyto(array, 1 if is_float(buffer.dtype) else integer, casting="unsafe")
        with suppress(Stopped):
            checked(*arrays, *sizes.values())
        return checked.report

    # Zero suits any index, and one any divisor.
    try:
        return run(0)
    except DivisionByZeroError:
        return run(1)
