"""A kernel as an LLVM module: a function for it, and one for each parallel or tensorized loop."""

from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import count

from tensorglass.compiler.arith.bounds import Bounds
from tensorglass.compiler.arith.buffer import Buffer
from tensorglass.compiler.arith.dims import symbols_of
from tensorglass.compiler.arith.expr import Load, Var, as_expr
from tensorglass.compiler.codegen.llvm import memory
from tensorglass.compiler.codegen.llvm.control import counted_loop, stoppable_chunks
from tensorglass.compiler.codegen.llvm.expressions import Scope
from tensorglass.compiler.codegen.llvm.failures import (
    context_field,
    fail_if,
    leave_if_stopped,
    leave_with_failure,
)
from tensorglass.compiler.codegen.llvm.idle_lanes import never_reading_idle_lanes
from tensorglass.compiler.codegen.llvm.long_loops import LongLoops
from tensorglass.compiler.codegen.llvm.writer import FunctionWriter, ModuleWriter, Operand, literal
from tensorglass.compiler.ir.accesses import allocated_buffers, read_buffers, written_buffers
from tensorglass.compiler.ir.loops import (
    Allocate,
    Body,
    For,
    If,
    Kernel,
    Prefetch,
    Store,
    expressions,
    walk,
)
from tensorglass.runtime.core.dtypes import size_in_bytes
from tensorglass.runtime.core.processor import Processor
from tensorglass.runtime.executable.kernel import FUNCTION_STACK_BYTES, ContextField, Failure

# Every kernel exports the same symbol, so that equal kernels have equal code, whatever their names.
ENTRY_SYMBOL = "kernel"

_ALIGNMENT = 64


def generate_llvm(
    kernel: Kernel, processor: Processor, with_lines: bool = False
) -> tuple[str, tuple[Failure, ...]]:
    """Return the module's text, and the ways in which it can fail.

    `with_lines` marks each instruction with its statement, and changes nothing else.
    """
    module = ModuleWriter(processor, with_lines=with_lines)
    function = _Function(module, kernel, ENTRY_SYMBOL, count(), LongLoops(kernel))
    function.statements(kernel.body, function.unpack([*kernel.params, *kernel.sizes], Bounds()))
    function.finish(f"define i32 @{ENTRY_SYMBOL}(ptr %args, ptr %context)")
    return module.text(), tuple(module.failures)


class _Function:
    def __init__(
        self,
        module: ModuleWriter,
        kernel: Kernel,
        name: str,
        numbers: Iterator[int],
        long_loops: LongLoops,
    ) -> None:
        self.out = FunctionWriter(module, name, ["args", "context", "begin", "end"])
        self.out.do_first("%status = alloca i32")
        self.out.do_first("store i32 0, ptr %status")
        self.kernel = kernel
        self.is_task = name != ENTRY_SYMBOL
        self.is_instruction = False
        self.numbers = numbers  # for the statements, which we meet in the order of `loops.walk`
        self.long_loops = long_loops
        self.stack_bytes = 0
        self.heap_slots: list[Operand] = []

    def unpack(self, arguments: Sequence[Buffer | Var], bounds: Bounds) -> Scope:
        """Load the addresses and sizes that the caller put in `args`."""
        scope = Scope(
            self.out, self.kernel.unchanging_inputs, ChainMap(), ChainMap(), bounds=bounds
        )
        for position, argument in enumerate(arguments):
            slot = self._slot(Operand("ptr", "%args"), position)
            type_ = "i64" if isinstance(argument, Var) else "ptr"
            value = self.out.compute(f"load {type_}, {slot}", type_, hint=argument.name)
            if isinstance(argument, Var):
                scope.lasting[argument] = value
            else:
                scope.addresses[argument] = value
        return scope

    def _slot(self, array: Operand, position: int) -> Operand:
        return self.out.compute(f"getelementptr i64, {array}, i64 {position}", "ptr", hint="slot")

    def finish(self, header: str) -> None:
        out = self.out
        out.do("br label %leave")
        out.start_block("leave")
        for slot in self.heap_slots:
            out.call("free", [out.compute(f"load ptr, {slot}", "ptr")], "void")
        out.do(f"ret {out.compute('load i32, ptr %status', 'i32')}")
        # Without this attribute, LLVM splits each 512-bit vector in two on some processors.
        out.finish(f'{header} nounwind "min-legal-vector-width"="512"')

    def statements(self, body: Body, scope: Scope) -> None:
        enclosing, unblended = self.out.statement, never_reading_idle_lanes(body)
        for stmt in body:
            self.out.statement = next(self.numbers)
            match stmt:
                case Store(target, value):
                    scope.store(target, value)
                case Allocate(buffer):
                    scope.addresses[buffer] = self._allocate(buffer, scope)
                    scope.needs_blend[buffer] = buffer not in unblended
                case Prefetch(buffer, index):
                    if index.lanes == 1:
                        memory.prefetch(self.out, scope.address(Load(buffer, (index,))))
                case If():
                    self._branch(stmt, scope)
                case For(kind="parallel") if not self.is_task and scope.mask is None:
                    self._launch(stmt, scope)
                case For(kind="tensorized") if not self.is_instruction and scope.mask is None:
                    self._call_instruction(stmt, scope)
                case For():
                    with self._loop(stmt, literal(0, "i64"), scope.value(stmt.extent), scope) as s:
                        self.statements(stmt.body, s)
            scope.fleeting.clear()
        self.out.statement = enclosing

    def _branch(self, stmt: If, scope: Scope) -> None:
        # Both tests come first, because the one side may change what the condition reads.
        sides = [(stmt.condition, stmt.body), (~stmt.condition, stmt.orelse)]
        tested = [(*scope.where(condition), body) for condition, body in sides if body]
        for is_taken, inner, body in tested:
            with self.out.only_if(is_taken, "then"):
                self.statements(body, inner)

    @contextmanager
    def _loop(self, loop: For, begin: Operand, end: Operand, scope: Scope) -> Iterator[Scope]:
        if self.kernel.sizes:
            scope.divide_early(expr for stmt in walk(loop.body) for expr in expressions(stmt))
        can_be_stopped = not self.out.module.processor.is_microcontroller  # it has one thread
        trips = self.long_loops.trips_between_looks(loop) if can_be_stopped else None
        with ExitStack() as loops:
            if trips and trips > 1:
                begin, end = loops.enter_context(stoppable_chunks(self.out, begin, end, trips))
            inner = loops.enter_context(counted_loop(loop, begin, end, scope))
            if trips == 1:
                leave_if_stopped(self.out)
            if loop.kind == "parallel" and any(isinstance(stmt, For) for stmt in walk(loop.body)):
                # LLVM would search long for the best way to step every address of the loops inside,
                # to save a few instructions per tile. Empty assembly hides that this is a counter.
                counter = inner.lasting[loop.var]
                hidden = f'call i64 asm "", "=r,0"({counter}) nounwind memory(none)'
                inner.lasting[loop.var] = self.out.compute(hidden, "i64", hint=loop.var.name)
            yield inner

    def _launch(self, loop: For, scope: Scope) -> None:
        """Move the loop into a task function, and have the thread pool call it on ranges."""
        out = self.out
        captured: list[Buffer | Var] = [*scope.addresses, *self.kernel.sizes, *scope.bounds.extents]
        name = f"task_{len(out.module.functions)}"
        task = _Function(out.module, self.kernel, name, self.numbers, self.long_loops)
        task.out.statement = out.statement
        begin, end = Operand("i64", "%begin"), Operand("i64", "%end")
        with task._loop(loop, begin, end, task.unpack(captured, scope.bounds)) as inner:
            task.statements(loop.body, inner)
        task.finish(f"define internal i32 @{name}(ptr %args, ptr %context, {begin}, {end})")

        closure = out.stack_slot(f"[{len(captured)} x i64]", "closure")
        for position, each in enumerate(captured):
            value = scope.value(each) if isinstance(each, Var) else scope.addresses[each]
            out.do(f"store {value}, {self._slot(closure, position)}")
        parallel_for, pool = (
            out.compute(f"load ptr, {context_field(out, field)}", "ptr", hint=field.name.lower())
            for field in (ContextField.PARALLEL_FOR, ContextField.POOL)
        )
        trips = out.intrinsic("smax", scope.value(loop.extent), literal(0, "i64"))
        arguments = f"{pool}, ptr @{name}, {closure}, ptr %context, {trips}"
        status = out.compute(f"call i32 {parallel_for.text}({arguments})", "i32", hint="failed")
        with out.only_if(out.binary("icmp ne", status, literal(0, "i32")), "task_failed"):
            leave_with_failure(out)

    def _call_instruction(self, loop: For, scope: Scope) -> None:
        """No processor has the instruction, so a function that runs its nest stands in for it."""
        out = self.out
        # The suffix keeps a name such as `free` from hiding the C library's function.
        name = out.module.names.fresh(f"{loop.instruction}_instruction")
        callee = _Function(out.module, self.kernel, name, self.numbers, self.long_loops)
        callee.is_instruction, callee.out.statement = True, out.statement
        inside = Scope(
            callee.out, self.kernel.unchanging_inputs, ChainMap(), ChainMap(), bounds=scope.bounds
        )
        params, arguments = [], []
        for each in _operands(loop, [*scope.addresses, *self.kernel.sizes, *scope.bounds.extents]):
            local = "%" + callee.out.names.fresh(each.name)
            if isinstance(each, Var):
                inside.lasting[each] = Operand("i64", local)
                params.append(f"i64 {local}")
                arguments.append(str(scope.value(each)))
            else:
                inside.addresses[each] = Operand("ptr", local)
                # What the kernel allocates overlaps nothing, so LLVM may keep it in registers.
                params.append(f"ptr {'' if each in self.kernel.params else 'noalias '}{local}")
                arguments.append(str(scope.addresses[each]))
        with callee._loop(loop, literal(0, "i64"), inside.value(loop.extent), inside) as inner:
            callee.statements(loop.body, inner)
        signature, passed = (", ".join([*each, "ptr %context"]) for each in (params, arguments))
        callee.finish(f"define internal i32 @{name}({signature}) noinline")

        status = out.compute(f"call i32 @{name}({passed})", "i32", hint="failed")
        with out.only_if(out.binary("icmp ne", status, literal(0, "i32")), "instruction_failed"):
            leave_with_failure(out)

    def _allocate(self, buffer: Buffer, scope: Scope) -> Operand:
        """Small buffers go on the stack, from where LLVM moves them to registers if it can."""
        out, size = self.out, buffer.size * size_in_bytes(buffer.dtype)
        if not isinstance(size, int) or self.stack_bytes + size > FUNCTION_STACK_BYTES:
            return self._allocate_on_heap(buffer, scope)
        self.stack_bytes += size
        slot = out.stack_slot(f"[{size} x i8]", buffer.name, _ALIGNMENT)
        # LLVM may compile a branch on an uninitialised value into a crash, so there are none.
        # Clearing registers is free. Memory is cleared once, and not each time round a loop.
        zeroing = [slot, literal(0, "i8"), literal(size, "i64"), literal(False, "i1")]
        out.call("llvm.memset.p0.i64", zeroing, "void")
        if buffer.scope != "register":
            out.prologue.append(out.lines.pop())
        return slot

    def _allocate_on_heap(self, buffer: Buffer, scope: Scope) -> Operand:
        """A buffer has the same size each time, so it is allocated once and freed on leaving."""
        out = self.out
        slot = out.stack_slot("ptr", f"{buffer.name}_slot")
        out.do_first(f"store ptr null, {slot}")
        self.heap_slots.append(slot)

        def number(value: int) -> Operand:
            return literal(value, "i64")

        def is_null(address: Operand) -> Operand:
            return out.binary("icmp eq", address, Operand("ptr", "null"))

        size = number(size_in_bytes(buffer.dtype))
        for dim in buffer.shape:  # saturating, so that an absurd size fails rather than wraps
            length = out.intrinsic("smax", scope.value(as_expr(dim)), number(0))
            size = out.intrinsic("smul.fix.sat", size, length, literal(0, "i32"))
        with out.only_if(is_null(out.compute(f"load ptr, {slot}", "ptr")), "allocate"):
            rounded = out.binary("add", out.binary("or", size, number(_ALIGNMENT - 1)), number(1))
            fresh = out.call("aligned_alloc", [number(_ALIGNMENT), rounded], "ptr")
            fail_if(out, is_null(fresh), Failure("memory", f"the buffer {buffer.name}"), size)
            out.do(f"store {fresh}, {slot}")
        return out.compute(f"load ptr, {slot}", "ptr", hint=buffer.name)


def _operands(loop: For, available: Sequence[Buffer | Var]) -> list[Buffer | Var]:
    """Those of the buffers, sizes and counters around a nest that it uses."""
    nest = (loop,)
    buffers = read_buffers(nest) | written_buffers(nest) | set(allocated_buffers(nest))
    buffers |= {stmt.buffer for stmt in walk(nest) if isinstance(stmt, Prefetch)}
    mentioned: list[object] = [expr for stmt in walk(nest) for expr in expressions(stmt)]
    mentioned += [dim for buffer in buffers for dim in buffer.shape]
    used = {*buffers, *symbols_of(mentioned)}
    return [each for each in available if each in used]
