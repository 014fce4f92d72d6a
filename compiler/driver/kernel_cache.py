"""Keeps finished kernels on disk, so that `compile` need not schedule and lower them again.

The object cache saves LLVM's share of the work. This saves ours, which is the larger one. An entry
is named by a hash of the naive kernel, the passes still to come, the target and the compiler's own
source files, so editing a pass starts afresh. A trace never uses it: it has to show every step.
"""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import numpy as np

from tensorglass.compiler.arith.dims import symbols_of
from tensorglass.compiler.codegen.disk_cache import Entry
from tensorglass.compiler.ir.flops import count_flops
from tensorglass.compiler.ir.loops import Kernel
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.passes import Pass
from tensorglass.compiler.target import Target, gpu_of
from tensorglass.runtime import executable as vm
from tensorglass.runtime.core.errors import Error
from tensorglass.runtime.executable.executable import from_bytes


class KernelCache:
    """The entries for the kernels of one module, which `passes` are about to finish."""

    def __init__(self, module: IRModule, passes: Sequence[Pass], target: Target) -> None:
        names = [each.info.name for each in passes]
        # They decide which scratch buffers can be planned.
        bounds = [function.bounds for function in module.graphs if function.bounds]
        recipe = f"{_COMPILER} {target.processor} {target.l2_bytes} {names} {bounds}"
        self._processor = target.processor
        # A registered target's functions are the user's, and may have changed since.
        built_in = (k for k in module.kernels if not k.target or gpu_of(k.target))
        usual = filter(_keeps_its_sizes, built_in)
        self._entries = {kernel.name: Entry("kernel", f"{recipe}\n{kernel}") for kernel in usual}
        self.found: dict[str, vm.Kernel] = {}
        self._in_place: dict[str, tuple[int, ...]] = {}
        for name, entry in self._entries.items():
            if (stored := entry.read()) is None:
                continue
            with suppress(Error):  # It is for another processor than this one.
                kept = from_bytes(np.frombuffer(stored, np.uint8), entry.path)
                [in_place] = kept.constants
                self._in_place[name] = tuple(in_place.tolist())
                [self.found[name]] = kept.kernels

    def without_found(self, module: IRModule) -> IRModule:
        """Empty the kernels that were found. Their signatures are all that the bytecode needs."""
        found = (kernel for kernel in module.kernels if kernel.name in self.found)
        return module.with_functions(
            replace(
                each,
                body=(),
                auto_schedule=False,
                flops=count_flops(each),
                in_place=self._in_place[each.name],
            )
            for each in found
        )

    def store(self, built: Sequence[vm.Kernel], finished: IRModule) -> None:
        for kernel, source in zip(built, finished.kernels, strict=True):
            entry = self._entries.get(kernel.name)
            # One with scratch outputs no longer has the signature of the naive kernel.
            if entry and kernel.name not in self.found and not source.scratch:
                in_place = np.array(source.in_place, np.int64)
                kept = vm.Executable([], [in_place], [kernel], self._processor)
                entry.write(kept.to_bytes().tobytes())


def _keeps_its_sizes(kernel: Kernel) -> bool:
    """Whether it takes the same sizes with its body as without."""
    return list(kernel.sizes) == symbols_of(dim for each in kernel.params for dim in each.shape)


def _fingerprint() -> str:
    package = Path(__file__).parents[2]
    sources = sorted(p for part in ("compiler", "runtime") for p in (package / part).rglob("*.py"))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    return f"{digest} {version('llvmlite')}"


_COMPILER = _fingerprint()  # now, while the files still hold the code that was imported
