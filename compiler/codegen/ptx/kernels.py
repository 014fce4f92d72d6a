"""A GPU kernel as an LLVM module, with one function for each launch: the code of one thread.

A bound loop is no loop here. Its counter is the thread's own index, and its body runs once.
runtime/executable/gpu.py describes the parameters.
"""

from collections import ChainMap
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import reduce
from itertools import count

from tensorglass.compiler.arith.buffer import Buffer
from tensorglass.compiler.arith.expr import Const, Var
from tensorglass.compiler.arith.walk import is_op, subexpressions
from tensorglass.compiler.codegen.llvm.control import counted_loop
from tensorglass.compiler.codegen.llvm.debug_lines import DebugLines
from tensorglass.compiler.codegen.llvm.writer import (
    FunctionWriter,
    ModuleWriter,
    Operand,
    literal,
    memory_type,
)
from tensorglass.compiler.codegen.ptx import warps
from tensorglass.compiler.codegen.ptx.expressions import ThreadScope
from tensorglass.compiler.ir.accesses import Place, accesses, allocated_buffers
from tensorglass.compiler.ir.gpu import MMA, SHARED, WARP_REDUCE, axis_of
from tensorglass.compiler.ir.launches import Launch, aligned_bytes, launches, temporaries
from tensorglass.compiler.ir.loops import (
    THREAD_AXES,
    Allocate,
    Barrier,
    Body,
    For,
    If,
    Kernel,
    Stmt,
    Store,
    expressions,
    walk,
)
from tensorglass.compiler.ir.thread_slices import as_one_thread_sees
from tensorglass.compiler.ir.warp_instructions import match_mma, match_warp_reduction
from tensorglass.compiler.target.gpus import Gpu
from tensorglass.runtime.core.dtypes import size_in_bytes
from tensorglass.runtime.executable.gpu import TENSOR_ALIGNMENT
from tensorglass.runtime.executable.kernel import Failure

_NEARLY_128_REGISTERS = range(256, 385)  # bytes of local buffers, to which addresses are added
_FEW_ADDRESSES = 4


def launch_symbol(number: int) -> str:
    """It leaves out the kernel's name, so that equal kernels have equal code."""
    return f"launch_{number}"


def generate_gpu_llvm(
    kernel: Kernel, gpu: Gpu, with_lines: bool = False
) -> tuple[str, tuple[Failure, ...]]:
    """Return the module's text, and the ways in which it can fail."""
    # Fuller debug information would mark the PTX as a debug build, which is not optimised.
    debug = DebugLines(emission="DebugDirectivesOnly")
    module = ModuleWriter(gpu.processor, with_lines=with_lines, debug=debug)
    waiting, symbols, first_number = launches(kernel), map(launch_symbol, count()), 0
    for stmt in kernel.body:
        if waiting and stmt is waiting[0].statement:
            _Thread(module, kernel, waiting.pop(0), next(symbols), count(first_number)).write()
        first_number += len(list(walk((stmt,))))
    return module.text(), tuple(module.failures)


class _Thread:
    def __init__(
        self,
        module: ModuleWriter,
        kernel: Kernel,
        launch: Launch,
        name: str,
        numbers: Iterator[int],
    ) -> None:
        self.out = FunctionWriter(module, name, ["failures", "call"])
        self.kernel, self.launch = kernel, launch
        self.numbers = numbers  # for the statements, which we meet in the order of `loops.walk`
        self.counts = dict(zip(THREAD_AXES, launch.block, strict=True))
        self.may_leave_early = _tests_data(launch.body)

    def write(self) -> None:
        out, kernel, launch = self.out, self.kernel, self.launch
        scope = ThreadScope(out, kernel.unchanging_inputs, ChainMap(), ChainMap())
        params = []
        arguments: list[Buffer | Var] = [*kernel.params, *kernel.sizes, *temporaries(kernel)]
        for each in arguments:
            name = "%" + out.names.fresh(each.name)
            if isinstance(each, Var):
                params.append(f"i64 {name}")
                scope.lasting[each] = Operand("i64", name)
            else:
                params.append(f"ptr align {TENSOR_ALIGNMENT} {name}")
                scope.addresses[each] = Operand("ptr", name)
        for buffer in launch.shared_buffers:
            scope.addresses[buffer] = self._declare_shared(buffer)
        for loop in launch.block_loops:
            out.statement = next(self.numbers)
            scope = _inside(loop, self._index("ctaid", loop.kind), scope)
        idle = frozenset(axis for axis, threads in self.counts.items() if threads > 1)
        body = as_one_thread_sees(launch.body, Place(launch.block_loops))
        self.statements(body, scope, idle)
        out.do("br label %leave")
        out.start_block("leave")
        out.do("ret void")
        signature = ", ".join([*params, "ptr %failures", "i64 %call"])
        hints = _register_hints(launch, body, has_sizes=bool(kernel.sizes))
        out.finish(f"define ptx_kernel void @{out.name}({signature}) convergent nounwind {hints}")

    def statements(self, body: Body, scope: ThreadScope, unbound: frozenset[str]) -> None:
        """Threads that differ only along the `unbound` axes are all here, with the same values."""
        enclosing = self.out.statement
        fragments: warps.Fragments = {}
        for stmt in body:
            self.out.statement = next(self.numbers)
            if not isinstance(stmt, For) or stmt.instruction != MMA:
                fragments.clear()
            if isinstance(stmt, Allocate):
                if stmt.buffer.scope != SHARED:
                    scope.addresses[stmt.buffer] = self._allocate(stmt.buffer)
            elif spare := unbound - _axes_needed(stmt):
                with self.out.only_if(self._is_first_along(spare), "first_thread"):
                    self._statement(stmt, scope.nested(), unbound - spare, {})
            else:
                self._statement(stmt, scope, unbound, fragments)
            scope.fleeting.clear()
        self.out.statement = enclosing

    def _statement(
        self, stmt: Stmt, scope: ThreadScope, unbound: frozenset[str], fragments: warps.Fragments
    ) -> None:
        out = self.out
        match stmt:
            case Store(target, value):
                scope.store(target, value)
            case Barrier():
                # The quicker form promises that no lane of a warp has left.
                form = "all" if self.may_leave_early else "aligned.all"
                out.call(f"llvm.nvvm.barrier.cta.sync.{form}", [literal(0, "i32")], "void")
            case If(condition, taken, orelse):
                sides = [(condition, taken), (~condition, orelse)]
                tested = [(*scope.where(holds), body) for holds, body in sides if body]
                for is_taken, inner, body in tested:
                    with out.only_if(is_taken, "then"):
                        self.statements(body, inner, unbound)
            case For() if stmt.instruction in (WARP_REDUCE, MMA):
                inner = _inside(stmt, self._index("tid", "thread_x"), scope)
                if stmt.instruction == MMA:
                    warps.multiply_tiles(inner, stmt.var, match_mma(stmt, scope.bounds), fragments)
                else:
                    warps.reduce_in_warp(inner, stmt.var, match_warp_reduction(stmt))
                for _ in walk(stmt.body):
                    next(self.numbers)
            case For(extent=Const(extent)) if stmt.kind in THREAD_AXES:
                index = self._index("tid", stmt.kind)
                with self._only_below(index, extent, self.counts[stmt.kind]):
                    self.statements(stmt.body, _inside(stmt, index, scope), unbound - {stmt.kind})
            case For():
                if self.kernel.sizes:
                    scope.divide_early(e for each in walk(stmt.body) for e in expressions(each))
                with counted_loop(stmt, literal(0, "i64"), scope.value(stmt.extent), scope) as s:
                    self.statements(stmt.body, s, unbound)

    def _index(self, register: str, axis: str) -> Operand:
        index = self.out.call(f"llvm.nvvm.read.ptx.sreg.{register}.{axis[-1]}", [], "i32")
        return self.out.convert("zext", index, "i64")

    def _only_below(
        self, index: Operand, extent: int, threads: int
    ) -> AbstractContextManager[None]:
        if extent >= threads:
            return nullcontext()
        return self.out.only_if(
            self.out.binary("icmp slt", index, literal(extent, "i64")), "thread"
        )

    def _is_first_along(self, axes: frozenset[str]) -> Operand:
        indices = [self._index("tid", axis) for axis in sorted(axes)]
        combined = reduce(lambda left, right: self.out.binary("or", left, right), indices)
        return self.out.binary("icmp eq", combined, literal(0, "i64"))

    def _declare_shared(self, buffer: Buffer) -> Operand:
        module = self.out.module
        name = module.names.fresh(f"shared_{buffer.name}")
        definition = f"internal addrspace(3) global {_array(buffer)} undef"
        module.declarations[f"@{name} = {definition}, align {TENSOR_ALIGNMENT}"] = None
        return self.out.convert("addrspacecast", Operand("ptr addrspace(3)", f"@{name}"), "ptr")

    def _allocate(self, buffer: Buffer) -> Operand:
        """LLVM moves it to registers if every index is a constant."""
        out = self.out
        slot = out.stack_slot(_array(buffer), buffer.name, TENSOR_ALIGNMENT)
        # LLVM may compile a branch on an uninitialised value into anything, so there are none.
        size = Operand("i64", str(buffer.size * size_in_bytes(buffer.dtype)))
        out.call("llvm.memset.p0.i64", [slot, literal(0, "i8"), size, literal(False, "i1")], "void")
        out.prologue.append(out.lines.pop())
        return slot


def _register_hints(launch: Launch, body: Body, has_sizes: bool) -> str:
    """From these, the assembler works out how many registers a thread may have."""
    hints = f'"nvvm.maxntid"="{",".join(map(str, launch.block))}"'
    own = aligned_bytes({each for each in allocated_buffers(body) if each.scope != SHARED})
    repeated = tuple(stmt for stmt in body if isinstance(stmt, For) and stmt.kind == "serial")
    addresses = sum(access.buffer.scope == "" for access in accesses(repeated))
    needs_little_else = addresses <= _FEW_ADDRESSES and not has_sizes
    if launch.threads == 256 and own in _NEARLY_128_REGISTERS and needs_little_else:
        # With one register more, a multiprocessor holds one block, and idles at its barriers.
        hints += ' "nvvm.minctasm"="2"'
    return hints


def _array(buffer: Buffer) -> str:
    return f"[{buffer.size or 1} x {memory_type(buffer.dtype)}]"


def _inside(loop: For, index: Operand, scope: ThreadScope) -> ThreadScope:
    inner = replace(scope.nested(), bounds=scope.bounds.within(loop.var, loop.extent))
    inner.lasting[loop.var] = index
    return inner


def _axes_needed(stmt: Stmt) -> set[str | None]:
    """Those along which every thread must run a statement. Along the others, the first does."""
    inside = list(walk((stmt,)))
    if any(isinstance(each, Barrier) for each in inside):
        return set(THREAD_AXES)
    return {axis_of(each) for each in inside if isinstance(each, For)}


def _tests_data(body: Body) -> bool:
    """Whether a check could fail in some threads and not in others."""
    return any(
        is_op(node, "checked")
        or (is_op(node, "floordiv", "mod", "truncdiv") and not isinstance(node.operands[1], Const))
        for node in subexpressions(*(expr for stmt in walk(body) for expr in expressions(stmt)))
    )
