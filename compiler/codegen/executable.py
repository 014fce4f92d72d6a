"""The last step of the pipeline: putting the executable together."""

from functools import partial
from mmap import mmap

import numpy as np

from tensorglass.compiler.codegen.bytecode import ConstantPool, generate_bytecode
from tensorglass.compiler.codegen.cache_filler import CacheFiller
from tensorglass.compiler.codegen.llvm.kernels import ENTRY_SYMBOL, generate_llvm
from tensorglass.compiler.codegen.object_cache import compile_cached
from tensorglass.compiler.diagnostics.progress import report_progress
from tensorglass.compiler.ir.loops import Kernel
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.ir.values import Constant
from tensorglass.compiler.passes import Pass, PassInfo
from tensorglass.compiler.passes.infrastructure.context import PassContext
from tensorglass.compiler.passes.infrastructure.memo import remembered
from tensorglass.compiler.target import Target
from tensorglass.runtime import executable as vm
from tensorglass.runtime.core.allocators import aligned_empty
from tensorglass.runtime.core.dtypes import Array
from tensorglass.runtime.executable.kernel import Failure


class GenerateCode(Pass):
    """A pass, so that instruments and traces see it. It leaves its product in `executable`."""

    info = PassInfo("GenerateCode", is_essential=True)
    executable: vm.Executable

    def __init__(self, target: Target) -> None:
        self.target = target
        self.prebuilt: dict[str, vm.Kernel] = {}  # by name, from the kernel cache

    def transform_module(self, module: IRModule, context: PassContext) -> IRModule:
        pool: ConstantPool = {}
        functions = [generate_bytecode(function, module, pool) for function in module.graphs]
        waiting = [kernel for kernel in module.kernels if kernel.name not in self.prebuilt]
        with CacheFiller(self.target.processor) as filler:
            written = []
            for number, kernel in enumerate(waiting, start=1):
                report_progress(f"writing kernel {number} of {len(waiting)}")
                write = partial(self._write, kernel, filler)
                written.append((kernel, remembered((self.target, "llvm"), write, kernel)))
            constants = [remembered(each, partial(_owned, each)) for each in pool]
            built = dict(self.prebuilt)
            # From the far end, until we meet the filler.
            for number, (kernel, source) in enumerate(reversed(written), start=1):
                report_progress(f"building kernel {number} of {len(waiting)}")
                build = partial(self._compile, kernel.name, *source)
                built[kernel.name] = remembered((self.target, "object"), build, kernel)
        kernels = [built[kernel.name] for kernel in module.kernels]
        self.executable = vm.Executable(functions, constants, kernels, self.target.processor)
        return module

    def _write(self, kernel: Kernel, filler: CacheFiller) -> tuple[str, tuple[Failure, ...]]:
        text, failures = generate_llvm(kernel, self.target.processor)
        filler.offer(text)
        return text, failures

    def _compile(self, name: str, text: str, failures: tuple[Failure, ...]) -> vm.Kernel:
        object_code = compile_cached(text, self.target.processor)
        return vm.Kernel(name, ENTRY_SYMBOL, object_code, f"; {name}\n{text}", failures)


def _owned(constant: Constant) -> Array:
    """The data, dense and in memory: an executable must outlive the file that was mapped for it."""
    owner: object = constant.data
    while isinstance(owner, np.ndarray) and owner.base is not None:
        owner = owner.base
    flags = constant.data.flags
    if flags.c_contiguous and flags.aligned and not isinstance(owner, memoryview | mmap):
        return constant.data
    dense = aligned_empty(constant.data.shape, constant.type.dtype)
    dense[...] = constant.data
    return dense
