"""Make the large buffers of a kernel into outputs, which PlanMemory then plans like any tensor.

Before:                                 After, for 2 threads:
    def f(x, y):                            def f(x, y, row: Out[f32[2 * 50000]]):
        for i in parallel(10):                  for thread in parallel(2):
            row = alloc(f32[50000])                 for i in range(5):
            row[0] = x[i]                               row[thread * 50000] = x[thread * 5 + i]

A parallel loop is cut into one share for each thread, and each share has its own copy. Buffers
that are never in use together become one output. Small buffers stay on the stack, and one whose
size has no bound stays on the heap. Of a GPU kernel, it takes the buffers that outlast a launch.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count

from tensorglass.compiler.arith.buffer import Buffer
from tensorglass.compiler.arith.dims import Dim, as_dim, substitute_dim
from tensorglass.compiler.arith.expr import Const, Expr, Load, Var, apply, as_expr
from tensorglass.compiler.diagnostics.report import remark
from tensorglass.compiler.ir.accesses import allocated_buffers, flat_index, map_elements
from tensorglass.compiler.ir.builder import GraphBuilder
from tensorglass.compiler.ir.calls import bind_first
from tensorglass.compiler.ir.graph import Binding, FunctionRef, GraphFunction
from tensorglass.compiler.ir.loops import (
    Body,
    For,
    If,
    Kernel,
    Stmt,
    substitute_in,
    walk,
    with_bodies,
)
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.ir.names import NameSupply
from tensorglass.compiler.ir.simplify_loops import simplify_body
from tensorglass.compiler.ir.values import TensorType, Value
from tensorglass.compiler.ir.virtual_device import UNCONSTRAINED
from tensorglass.compiler.passes.infrastructure.context import PassContext
from tensorglass.compiler.passes.infrastructure.registry import PassInfo
from tensorglass.compiler.passes.memory.demand import planned_size
from tensorglass.compiler.passes.memory.pool_pass import PoolPass
from tensorglass.compiler.passes.memory.scratch import (
    Scratch,
    buffers_between_launches,
    large_buffers,
)
from tensorglass.compiler.target import Target, as_target, gpu_of
from tensorglass.runtime.core.allocators import ALIGNMENT
from tensorglass.runtime.core.devices import cpu
from tensorglass.runtime.core.dtypes import INDEX, size_in_bytes
from tensorglass.runtime.cpu.thread_pool import default_thread_count
from tensorglass.runtime.executable.kernel import FUNCTION_STACK_BYTES

Site = tuple[GraphFunction, Binding]

_MICROCONTROLLER_STACK_BYTES = 1024


class ScratchHoister(PoolPass):
    """Turn a kernel's large buffers into outputs, so that they are planned too."""

    info = PassInfo("HoistScratch", opt_level=1)

    def transform_module(self, module: IRModule, context: PassContext) -> IRModule:
        threads = self.pools.workspace.threads or default_thread_count()
        stack_bytes = FUNCTION_STACK_BYTES
        if as_target(self.target).processor.is_microcontroller:
            threads, stack_bytes = 1, _MICROCONTROLLER_STACK_BYTES
        hoisted, calls = {}, _calls_by_callee(module)
        for kernel in module.kernels:
            is_ours = not kernel.target or Target(kernel.target).kind == cpu.name
            found = large_buffers(kernel.body, stack_bytes) if is_ours else []
            if gpu_of(kernel.target):
                found = buffers_between_launches(kernel.body)
            if not found:
                continue
            sites = calls[kernel.name]
            if plannable := [each for each in found if _is_plannable(each.buffer, kernel, sites)]:
                hoisted[kernel.name] = _hoisted(kernel, plannable, threads)
        if not hoisted:
            return module
        callers = [_with_scratch_results(function, hoisted) for function in module.graphs]
        return module.with_functions([*hoisted.values(), *callers])


HoistScratch = ScratchHoister()


def _calls_by_callee(module: IRModule) -> defaultdict[str, list[Site]]:
    calls = defaultdict(list)
    for function in module.graphs:
        for binding in function.bindings:
            if isinstance(binding.op, FunctionRef):
                calls[binding.op.name].append((function, binding))
    return calls


def _is_plannable(buffer: Buffer, kernel: Kernel, sites: Sequence[Site]) -> bool:
    if buffer.dtype == INDEX or not (sites or isinstance(buffer.size, int)):
        return False
    if isinstance(buffer.size, int):
        return buffer.size < 2**40
    return all(
        planned_size(_type_at(call, kernel, buffer), caller) is not None for caller, call in sites
    )


def _type_at(call: Binding, kernel: Kernel, buffer: Buffer) -> TensorType:
    sizes = bind_first(kernel, [arg.type for arg in call.args], call.attrs)
    return TensorType([substitute_dim(_length(buffer), sizes)], buffer.dtype)


def _length(buffer: Buffer) -> Dim:
    """A size such as `n - 1` may turn out negative, which means an empty buffer."""
    length: Dim = 1
    for dim in buffer.shape:
        length = length * (dim if isinstance(dim, int) else apply("max", dim, 0))
    return as_dim(length)


@dataclass
class _Output:
    """Buffers that take turns in the same bytes."""

    members: list[Scratch]

    def has_room_for(self, new: Scratch) -> bool:
        first = self.members[0]
        is_alike = (first.buffer.dtype, first.parallel_loop) == (
            new.buffer.dtype,
            new.parallel_loop,
        )
        is_apart = all(
            each.live.stop <= new.live.start or new.live.stop <= each.live.start
            for each in self.members
        )
        return is_alike and is_apart

    @property
    def length(self) -> Dim:
        longest = as_expr(_length(self.members[0].buffer))
        for each in self.members[1:]:
            longest = apply("max", longest, _length(each.buffer))
        return as_dim(longest)


def _hoisted(kernel: Kernel, found: Sequence[Scratch], threads: int) -> Kernel:
    outputs: list[_Output] = []
    for scratch in found:
        if shared := next((each for each in outputs if each.has_room_for(scratch)), None):
            shared.members.append(scratch)
        else:
            outputs.append(_Output([scratch]))

    statements = list(walk(kernel.body))
    variables = [*kernel.sizes, *(each.var for each in statements if isinstance(each, For))]
    buffers = [*kernel.params, *allocated_buffers(kernel.body)]
    names = NameSupply([*(each.name for each in variables), *(each.name for each in buffers)])
    thread = Var(names.fresh("thread"))
    scope = kernel.outputs[0].scope if kernel.outputs else ""
    params: list[Buffer] = []
    homes: dict[int, tuple[Buffer, Expr]] = {}  # by declaration: the output, and where to start
    shares: dict[int, int] = {}  # by parallel loop
    for output in outputs:
        first, copies, stride = output.members[0], 1, output.length
        if (loop := first.parallel_loop) is not None:
            extent = getattr(statements[loop], "extent", None)
            most = max(int(extent.value), 1) if isinstance(extent, Const) else threads
            copies = shares[loop] = min(threads, most)
            line = ALIGNMENT // size_in_bytes(first.buffer.dtype)  # threads share no cache line
            stride = as_dim((stride + line - 1) // line * line)
        name = names.fresh(f"{first.buffer.name}_scratch")
        params.append(Buffer(name, (as_dim(stride * copies),), first.buffer.dtype, scope))
        start = as_expr(0) if loop is None else thread * stride
        homes |= {each.declaration: (params[-1], start) for each in output.members}
        moved = ", ".join(dict.fromkeys(each.buffer.name for each in output.members))
        remark(f"{kernel.name} keeps {moved} in {name}, for {copies} thread(s).", kernel.origins)

    body = _rewritten(kernel.body, homes, shares, thread, partial(next, count()))
    scratch_count = kernel.scratch + len(params)
    outputs_now = (*kernel.outputs, *params)
    return replace(kernel, outputs=outputs_now, scratch=scratch_count, body=simplify_body(body))


def _rewritten(
    body: Body,
    homes: Mapping[int, tuple[Buffer, Expr]],
    shares: Mapping[int, int],
    thread: Var,
    next_number: Callable[[], int],
) -> Body:
    moved: dict[Buffer, tuple[Buffer, Expr]] = {}

    def redirect(element: Load) -> Expr:
        if element.buffer not in moved:
            return element
        output, start = moved[element.buffer]
        return Load(output, (start + flat_index(element),))

    rebuilt: Body = ()
    for stmt in body:
        if (number := next_number()) in homes:
            [buffer] = allocated_buffers((stmt,))
            moved[buffer] = homes[number]
            continue
        stmt = with_bodies(
            stmt, lambda inner: _rewritten(inner, homes, shares, thread, next_number)
        )
        if number in shares and isinstance(stmt, For):
            stmt = _in_shares(stmt, thread, shares[number])
        rebuilt += map_elements((stmt,), redirect) if moved else (stmt,)
    return rebuilt


def _in_shares(loop: For, thread: Var, shares: int) -> Stmt:
    share = (loop.extent + shares - 1) // shares
    counter = thread * share + loop.var
    body = substitute_in(loop.body, {loop.var: counter})
    inner = For(
        loop.var,
        share,
        (If(counter < loop.extent, body, (), loop.origins),),
        "serial",
        loop.origins,
    )
    return For(thread, as_expr(shares), (inner,), "parallel", loop.origins)


def _with_scratch_results(function: GraphFunction, kernels: Mapping[str, Kernel]) -> GraphFunction:
    names = GraphBuilder.for_rewriting(function).names

    def extended(call: Binding) -> Binding:
        if not isinstance(call.op, FunctionRef) or not (kernel := kernels.get(call.op.name)):
            return call
        sizes = bind_first(kernel, [arg.type for arg in call.args], call.attrs)
        place = call.results[0].place if call.results else UNCONSTRAINED
        added = [
            Value(names.fresh(buffer.name), type_.substitute(sizes), place=place)
            for buffer, type_ in zip(kernel.outputs, kernel.result_types, strict=True)
            if buffer not in kernel.outputs[: len(call.results)]
        ]
        return replace(call, results=(*call.results, *added))

    return replace(function, bindings=tuple(map(extended, function.bindings)))
