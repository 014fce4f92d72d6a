"""Run a kernel block by block, with its log on."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count
from math import prod

import numpy as np

from tensorglass.compiler.arith.buffer import Buffer
from tensorglass.compiler.arith.dims import Dim, substitute_dim
from tensorglass.compiler.arith.expr import Load, Var
from tensorglass.compiler.arith.walk import substitute
from tensorglass.compiler.codegen.llvm.kernels import ENTRY_SYMBOL, generate_llvm
from tensorglass.compiler.codegen.llvm.long_loops import LongLoops
from tensorglass.compiler.codegen.object_cache import compile_cached
from tensorglass.compiler.diagnostics.span import Origins, Span
from tensorglass.compiler.driver.gpu_checking.faults import Describer, triple
from tensorglass.compiler.driver.gpu_checking.logged_block import (
    CAPACITY,
    ENTRY_WORDS,
    LENGTH,
    LOG,
    MOST_THREADS,
    LoggedBlock,
)
from tensorglass.compiler.driver.gpu_checking.report import (
    AccessCounts,
    Fault,
    IrLine,
    KernelReport,
    LaunchCounts,
)
from tensorglass.compiler.driver.gpu_checking.study import LogStudy, Writable
from tensorglass.compiler.ir.gpu import SHARED
from tensorglass.compiler.ir.launches import Launch, launches
from tensorglass.compiler.ir.loops import BLOCK_AXES, Allocate, Body, Kernel, with_bodies
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.text.printer import function_lines
from tensorglass.runtime import executable as vm
from tensorglass.runtime.core.dtypes import Array, to_numpy
from tensorglass.runtime.core.errors import BadValueError
from tensorglass.runtime.core.once import cached_property
from tensorglass.runtime.core.processor import host_processor
from tensorglass.runtime.cpu.kernels import KernelMemory, LoadedKernel
from tensorglass.runtime.cpu.thread_pool import shared_pool
from tensorglass.runtime.executable.kernel import ContextField

_BATCH = 1 << 18  # entries: the log is studied once it has this many


class Stopped(Exception):
    """An access was out of bounds, so the run cannot go on."""


class CheckedKernel:
    """The VM calls it with the kernel's tensors, then its sizes."""

    def __init__(self, kernel: Kernel, most_blocks: int | None) -> None:
        self.report = KernelReport(kernel.name, str(kernel))
        self._kernel, self._lines = _numbered(kernel)
        self._most_blocks = most_blocks
        self._checked: set[tuple[object, ...]] = set()

    @cached_property
    def _launches(self) -> list["_LoggedLaunch"]:
        return [_LoggedLaunch(self._kernel, each, self._lines) for each in launches(self._kernel)]

    def __call__(self, *arguments: Array | int) -> None:
        kernel = self._kernel
        arrays = dict(zip(kernel.params, map(np.asarray, arguments), strict=False))
        sizes = dict(zip(kernel.sizes, map(int, arguments[len(arrays) :]), strict=True))
        for buffer in (stmt.buffer for stmt in kernel.body if isinstance(stmt, Allocate)):
            arrays[buffer] = np.zeros(_value(buffer.size, sizes), to_numpy(buffer.dtype))
        self.report.calls += 1
        writable = self._writable(arrays, sizes)
        # Unless the data steers it, a call does just what an earlier one like it did.
        likeness = (*sizes.values(), *writable)
        is_new = likeness not in self._checked or any(e.depends_on_data for e in self._launches)
        self._checked.add(likeness)
        for number, launch in enumerate(self._launches):
            shape = launch.shape(sizes)
            counts = {}
            if self.report.calls == 1:
                counts = launch.new_counts(number)
                self.report.launches.append(shape)
                self.report.accesses += counts.values()
            study = LogStudy(launch.sites, writable, counts)
            most = self._most_blocks if is_new else 0
            for fault in launch.run(arrays, sizes, shape, study, most):
                self._note(fault)
        if is_new and self._most_blocks is None:
            for fault in self._unwritten(writable):
                self._note(fault)

    def _writable(
        self, arrays: Mapping[Buffer, Array], sizes: Mapping[Var, int]
    ) -> dict[Buffer, Writable]:
        inputs = self._kernel.inputs
        written = [array for buffer, array in arrays.items() if buffer not in inputs]
        # What the blocks that are not checked have written is not known.
        is_known = self._most_blocks is None
        return {
            buffer: Writable(
                array.ctypes.data,
                np.full(_value(buffer.size, sizes), buffer in inputs or not is_known),
            )
            for buffer, array in arrays.items()
            if any(np.may_share_memory(array, each) for each in written)
        }

    def _unwritten(self, writable: Mapping[Buffer, Writable]) -> Iterator[Fault]:
        kernel = self._kernel
        for buffer in kernel.outputs[: len(kernel.outputs) - kernel.scratch]:
            if buffer in writable and len(missed := np.flatnonzero(~writable[buffer].is_set)):
                first = int(missed[0])
                cause = f"no thread writes {buffer.name}.flat[{first}], or {len(missed) - 1} more."
                remedy = "Make the grid and the blocks cover the whole output."
                yield Fault(
                    "unwritten", kernel.name, self._lines[()], buffer.name, first, cause, remedy
                )

    def _note(self, fault: Fault) -> None:
        seen = [(each.kind, each.line, each.buffer) for each in self.report.faults]
        if (fault.kind, fault.line, fault.buffer) not in seen:
            self.report.faults.append(fault)
        if fault.kind == "out of bounds":
            raise Stopped


class _LoggedLaunch(LoggedBlock):
    def __init__(self, kernel: Kernel, launch: Launch, lines: Mapping[Origins, IrLine]) -> None:
        super().__init__(kernel, launch, lines)
        self._launch = launch
        text, failures = generate_llvm(self.kernel, host_processor())
        code = compile_cached(text, host_processor())
        duration = LongLoops(self.kernel).duration
        self._native = LoadedKernel(
            vm.Kernel(kernel.name, ENTRY_SYMBOL, code, text, failures, duration=duration)
        )

    def shape(self, sizes: Mapping[Var, int]) -> LaunchCounts:
        grid = tuple(_value(extent, sizes) for extent in self._launch.grid)
        return LaunchCounts(grid, self._launch.block, _value(self._launch.shared_bytes, sizes))

    def new_counts(self, launch_number: int) -> dict[int, AccessCounts]:
        return {
            number: AccessCounts(
                site.line,
                launch_number,
                each.buffer.name,
                "shared" if each.buffer.scope == SHARED else "global",
                each.is_write,
                self._spelled(Load(each.buffer, (each.first,))),
                each.width,
            )
            for number, site in enumerate(self.sites)
            if site.line and (each := site.transfer) and not each.is_private
        }

    def _spelled(self, element: Load) -> str:
        """Call the thread's indices tx, ty and tz, even if its loops have taken those names."""
        plain = {index: Var(f"t{axis[-1]}") for axis, index in self._threads.indices.items()}
        others = element.variables - set(plain)
        free = {index: name for index, name in plain.items() if name not in others}
        return str(substitute(element, free))

    def run(
        self,
        arrays: Mapping[Buffer, Array],
        sizes: Mapping[Var, int],
        shape: LaunchCounts,
        study: LogStudy,
        most_blocks: int | None,
    ) -> Iterator[Fault]:
        """Run every block. Study all of them, or some that are spread from first to last."""
        log, length = np.zeros((CAPACITY, ENTRY_WORDS), np.int64), np.zeros((), np.int64)
        addresses = [
            {**arrays, LOG: log, LENGTH: length}[b].ctypes.data for b in self.kernel.params
        ]
        memory = KernelMemory(len(addresses) + len(self.kernel.sizes), shared_pool(1))
        describer, total = Describer(self.kernel.name, self.sites, shape), prod(shape.grid)
        shape.checked_blocks = total if most_blocks is None else min(most_blocks, total)
        chosen = set(np.linspace(0, total - 1, shape.checked_blocks).round().astype(int).tolist())
        ends: dict[int, int] = {}  # in the log, for each block that waits to be studied
        for block in range(total):
            start = int(length)
            memory.slots[:] = [*addresses, *self._sizes_of(triple(block, shape.grid), sizes)]
            has_failed = self._native.call(memory, sizes.values())
            if length >= CAPACITY:
                raise BadValueError(
                    f"A block of {self.kernel.name} makes {int(length) - start:,} accesses, "
                    "which is too many to check.",
                    remedy="Use smaller inputs, or leave this kernel out with `kernels=`.",
                )
            if has_failed:
                site, thread = divmod(int(log[length, 0]), MOST_THREADS)
                failure = self._native.kernel.failures[memory.context[ContextField.FAILURE] - 1]
                if not site or failure.kind != "index":
                    raise self._native.explain_failure(memory.context)
                index, limit = (
                    memory.context[ContextField.VALUE],
                    memory.context[ContextField.LIMIT],
                )
                yield describer.out_of_bounds(site, block, thread, index, limit)
                return
            if block in chosen:
                ends[block] = int(length)
            else:
                log[start:length], length[...] = 0, start
            if length >= _BATCH or (length and block == total - 1):
                blocks = np.repeat(list(ends), np.diff([0, *ends.values()]))
                yield from map(describer.fault, study.read(log[:length], blocks))
                log[:length], length[...], ends = 0, 0, {}
        yield from map(describer.fault, study.finish())

    def _sizes_of(self, block: Sequence[int], sizes: Mapping[Var, int]) -> list[int]:
        loops = self._launch.block_loops
        values = {**sizes, **{loop.var: block[BLOCK_AXES.index(loop.kind)] for loop in loops}}
        return [values[var] for var in self.kernel.sizes]


def _value(dim: Dim, sizes: Mapping[Var, int]) -> int:
    value = substitute_dim(dim, sizes)
    assert isinstance(value, int)
    return max(value, 0)


def _numbered(kernel: Kernel) -> tuple[Kernel, dict[Origins, IrLine]]:
    """Give each statement its own line as its origin, since rewriting keeps those."""
    printed = list(enumerate(function_lines(kernel, IRModule([kernel])), start=1))
    own = [(number, line) for number, line in printed if line.node and line.node is not kernel]
    lines: dict[Origins, IrLine] = {(): IrLine(2, printed[1][1].text)}
    numbers = count()

    def marked(body: Body) -> Body:
        rebuilt = []
        for stmt in body:
            statement = next(numbers)
            number, line = own[statement]
            origins = (Span(kernel.name, number),)
            labels = tuple(span.label for span in stmt.origins)
            lines[origins] = IrLine(number, line.text.strip(), statement, labels)
            rebuilt.append(with_bodies(replace(stmt, origins=origins), marked))
        return tuple(rebuilt)

    return replace(kernel, body=marked(kernel.body)), lines
