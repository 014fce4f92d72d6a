"""Runs a module's CUDA kernels on this machine, by gpu_threads.py and with no CuPy between."""

from functools import partial

import numpy as np
import pytest
from support.gpu_threads import host_version

import tensorglass as tg
from tensorglass.compiler.codegen import devices
from tensorglass.compiler.codegen.ptx.build import build_for_cuda
from tensorglass.runtime.core.processor import host_processor
from tensorglass.runtime.executable import Kernel
from tensorglass.runtime.executable.work import evaluate_formula

CALL = 7 << 32
needs_half_instructions = pytest.mark.skipif(
    host_processor().architecture != "aarch64" and "f16c" not in host_processor().enabled_features,
    reason="the processor cannot convert f16",
)


class KernelFailedError(Exception):
    """Its arguments are the failure, the value and the limit."""


def compiled(module, target="gpusim"):
    """The module's "main", with each kernel built as for CUDA and then run here."""

    def build(kernel):
        built = build_for_cuda(kernel, tg.Target(target).gpu)
        run = partial(_run, built)
        return Kernel(kernel.name, "", b"", built.llvm_text, driver=run, outputs=built.outputs)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(devices, "simulated", build)
        return tg.VirtualMachine(tg.trace(module, target).executable, tg.gpusim())["main"]


def _run(kernel, *arguments):
    code = kernel.gpu
    arrays = [each for each in arguments if isinstance(each, np.ndarray)]
    sizes = [int(each) for each in arguments[len(arrays) :]]
    spare = [np.empty(max(evaluate_formula(n, sizes), 0), np.uint8) for n in code.temporaries]
    status = np.zeros(3, np.int64)
    addresses = [[each.ctypes.data for each in group] for group in (arrays, [*spare, status])]
    words = [*addresses[0], *sizes, *addresses[1], CALL]
    for launch in code.launches:
        grid = launch.grid_for(sizes)
        host_version(kernel.llvm_text).launch(launch.symbol, grid, launch.block, words)
    if status[0]:
        raise KernelFailedError(kernel.failures[status[0] - CALL - 1], *status[1:])
