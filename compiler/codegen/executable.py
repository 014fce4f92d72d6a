"""The last step of the pipeline: putting the executable together."""

from dataclasses import replace
from functools import partial
from mmap import mmap

import numpy as np

from tensorglass.compiler.codegen.bytecode import generate_bytecode
from tensorglass.compiler.codegen.bytecode_writer import ConstantPool
from tensorglass.compiler.codegen.cache_filler import CacheFiller
from tensorglass.compiler.codegen.devices import (
    built_by_target,
    check_devices,
    processor_for_all,
    target_of,
)
from tensorglass.compiler.codegen.llvm.kernels import ENTRY_SYMBOL, generate_llvm
from tensorglass.compiler.codegen.llvm.long_loops import LongLoops
from tensorglass.compiler.codegen.object_cache import compile_cached
from tensorglass.compiler.codegen.pools import constant_pools, mapped_tensors, workspace_pools
from tensorglass.compiler.codegen.work import describe_work
from tensorglass.compiler.diagnostics.progress import report_progress
from tensorglass.compiler.ir.loops import Kernel
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.ir.values import Constant
from tensorglass.compiler.passes import Pass, PassInfo
from tensorglass.compiler.passes.infrastructure.context import PassContext
from tensorglass.compiler.passes.infrastructure.memo import remembered
from tensorglass.compiler.passes.memory.leftovers import warn_of_leftovers
from tensorglass.compiler.passes.memory.plan_memory import called_functions
from tensorglass.compiler.passes.memory.pools import NO_POOLS, Pools
from tensorglass.compiler.target import Target
from tensorglass.runtime import executable as vm
from tensorglass.runtime.core.allocators import aligned_empty
from tensorglass.runtime.core.dtypes import Array
from tensorglass.runtime.core.processor import Processor
from tensorglass.runtime.executable.kernel import Failure


class GenerateCode(Pass):
    """A pass, so that instruments and traces see it. It leaves its product in `executable`."""

    info = PassInfo("GenerateCode", is_essential=True)
    executable: vm.Executable

    def __init__(self, target: Target, pools: Pools = NO_POOLS) -> None:
        self.target, self.pools = target, pools
        self.prebuilt: dict[str, vm.Kernel] = {}  # by name, from the kernel cache

    def transform_module(self, module: IRModule, context: PassContext) -> IRModule:
        check_devices(module, self.target)
        pool: ConstantPool = {}
        called = called_functions(module)
        functions = [generate_bytecode(f, module, pool, f.name in called) for f in module.graphs]
        published = [
            *workspace_pools(module, self.pools),
            *constant_pools(module, list(pool), self.pools, self.target),
        ]
        built, waiting = dict(self.prebuilt), []
        for kernel in (each for each in module.kernels if each.name not in built):
            made = built_by_target(kernel, target_of(kernel, self.target))
            if isinstance(made, Kernel):
                waiting.append((made, target_of(kernel, self.target).processor))
            else:
                built[kernel.name] = made
        with CacheFiller(self.target.processor) as filler:
            written = []
            for number, (kernel, processor) in enumerate(waiting, start=1):
                report_progress(f"writing kernel {number} of {len(waiting)}")
                helper = filler if processor == self.target.processor else None
                write = partial(_write, kernel, processor, helper)
                written.append((kernel, processor, remembered((processor, "llvm"), write, kernel)))
            owned = {each: remembered(each, partial(_owned, each)) for each, _ in pool}
            # From the far end, until we meet the filler.
            for number, (kernel, processor, source) in enumerate(reversed(written), start=1):
                report_progress(f"building kernel {number} of {len(waiting)}")
                build = partial(_compile, kernel, processor, *source)
                built[kernel.name] = remembered((processor, "object"), build, kernel)
        self.executable = vm.Executable(
            functions,
            [owned[constant] for constant, _ in pool],
            [built[kernel.name] for kernel in module.kernels],
            processor_for_all(module, self.target),
            [device for _, device in pool],
            published,
            mapped_tensors(module) if self.pools.workspace.io_in_workspace else (),
        )
        warn_of_leftovers(module, self.pools, self.executable.kernels)
        spans = (span for graph in module.graphs for b in graph.bindings for span in b.origins)
        self.executable.scopes = {span.label: span.scope for span in spans if span.scope}
        return module


def _write(
    kernel: Kernel, processor: Processor, filler: CacheFiller | None
) -> tuple[str, tuple[Failure, ...]]:
    text, failures = generate_llvm(kernel, processor)
    if filler:
        filler.offer(text)
    return text, failures


def _compile(
    kernel: Kernel, processor: Processor, text: str, failures: tuple[Failure, ...]
) -> vm.Kernel:
    object_code = compile_cached(text, processor)
    built = vm.Kernel(kernel.name, ENTRY_SYMBOL, object_code, f"; {kernel.name}\n{text}", failures)
    return replace(
        built,
        outputs=len(kernel.outputs),
        work=describe_work(kernel),
        duration=LongLoops(kernel).duration,
    )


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
