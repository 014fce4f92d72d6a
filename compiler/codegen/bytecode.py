"""A lowered graph function as VM bytecode: allocate each result, then call its kernel."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tensorglass.compiler import ops
from tensorglass.compiler.arith.dims import substitute_dim
from tensorglass.compiler.arith.expr import Apply, Expr
from tensorglass.compiler.codegen.bytecode_writer import BytecodeWriter, ConstantPool, Held
from tensorglass.compiler.diagnostics.errors import DiagnosticError, located_at
from tensorglass.compiler.ir.calls import bind_first, explicit_sizes
from tensorglass.compiler.ir.flops import count_useful_flops
from tensorglass.compiler.ir.graph import (
    Binding,
    Branch,
    Closure,
    FunctionRef,
    GraphFunction,
    Invoke,
)
from tensorglass.compiler.ir.handles import Handle, TupleType
from tensorglass.compiler.ir.liveness import last_uses
from tensorglass.compiler.ir.loops import Kernel
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.ir.offsets import WorkspaceKey, workspace_of, workspace_sizes
from tensorglass.compiler.ir.operator import Operator
from tensorglass.compiler.ir.signatures import signature_of
from tensorglass.compiler.ir.values import Operand, TensorType, Value
from tensorglass.compiler.ir.virtual_device import ON_HOST, VirtualDevice, memory_of, place_named
from tensorglass.compiler.ops.checks import is_nonnegative
from tensorglass.runtime import executable as vm
from tensorglass.runtime.executable import Builtin


def generate_bytecode(
    function: GraphFunction, module: IRModule, pool: ConstantPool, is_called: bool = False
) -> vm.Function:
    """Constants that are new to `pool` are added to it. `is_called` means by other bytecode."""
    signature = signature_of(function)
    emitter = _Emitter(function, module, pool, is_called)
    emitter.emit_entry([each.name for each in signature.parameters])
    emitter.emit_body()
    return replace(signature, instructions=tuple(emitter.instructions))


class _Emitter(BytecodeWriter):
    def __init__(
        self, graph: GraphFunction, module: IRModule, pool: ConstantPool, is_called: bool
    ) -> None:
        super().__init__(graph.name, pool)
        self.graph, self.module, self.is_called = graph, module, is_called
        self.sizes.update({var: next(self.registers) for var in explicit_sizes(graph)})
        self.values.update({param: next(self.registers) for param in graph.params})
        self.workspaces: dict[WorkspaceKey, vm.Register] = {}

    def emit_entry(self, names: Sequence[str]) -> None:
        params = zip(names[len(self.sizes) :], self.graph.params, strict=True)
        tensors = [
            (name, register, type_.shape)
            for name, param in params
            for register, type_ in self.tensors_in(self.values[param], param.type)
        ]
        for _, register, shape in tensors:
            self.bind_sizes(register, shape)
        for name, register, shape in tensors:
            # The VM checks numbers and plain symbols at entry. That leaves sizes such as n + 1.
            computed = [dim if isinstance(dim, Apply) else None for dim in shape]
            self.check_shape(register, computed, f"The parameter {name!r} of {self.function}")
        for bound in self.graph.bounds if self.is_called else ():
            if (size := self.sizes.get(bound.symbol)) is not None:
                message = f"In {self.function}, {bound.symbol} is out of its bounds."
                self.check(size, ">=", bound.lowest, message)
                self.check(size, "<=", bound.highest, message)

    def tensors_in(
        self, register: vm.Register, type_: TensorType
    ) -> Iterator[tuple[vm.Register, TensorType]]:
        """The tensors of a parameter that have a symbolic size."""
        if isinstance(type_, TupleType):
            for index, field in enumerate(type_.fields):
                if not field.is_static:
                    item = self.call(Builtin.TUPLE_ITEM, register, index)
                    yield from self.tensors_in(item, field)
        elif not isinstance(type_, Handle):
            yield register, type_

    def emit_body(self) -> None:
        graph = self.graph
        releases = self.plan_releases()
        for position, binding in enumerate(graph.bindings):
            self.origins = tuple(span.label for span in binding.origins)
            with located_at(binding.origins):
                self.emit_binding(binding, releases.pop(position, []))
        self.origins = ()
        results = self.all_held(
            graph.results, map(graph.place_of_result, range(len(graph.results)))
        )
        if len(results) == 1 and isinstance(results[0], vm.Register):
            self.instructions.append(vm.Ret(results[0]))
        else:
            builtin = Builtin.MOVE if len(results) == 1 else Builtin.MAKE_TUPLE
            self.instructions.append(vm.Ret(self.call(builtin, *results)))

    def plan_releases(self) -> dict[int, list[Value | WorkspaceKey]]:
        """Allocate the workspaces. Return what to let go of after each binding.

        A function that others call may be part of a recursion, so it holds on to nothing.
        """
        last = last_uses(self.graph)
        # Those that keep a block from the allocator's pool, and the last use of each workspace.
        owners: dict[Value | WorkspaceKey, int] = {}
        if self.is_called:
            owners |= {param: last.get(param, 0) for param in self.graph.params}
        for binding in self.graph.bindings:
            is_view = isinstance(binding.op, Operator) and binding.op.is_view
            for value in binding.results:
                if value.offset is not None and self.is_called:
                    key = workspace_of(value)
                    owners[key] = max(owners.get(key, 0), last[value])
                if self.is_called or (
                    binding.args[0] in owners if is_view else value.offset is None
                ):
                    owners[value] = last[value]
        for (memory, pool), size in workspace_sizes(self.graph).items():
            if pool and not self.is_called:
                opened = self.call(Builtin.OPEN_POOL, pool, device=memory)
            else:
                opened = self.call(Builtin.ALLOC_WORKSPACE, size, device=memory)
            self.workspaces[memory, pool] = opened
        releases = defaultdict(list)
        for owner, position in owners.items():
            releases[position].append(owner)
        return releases

    def emit_binding(self, binding: Binding, spent: Sequence[Value | WorkspaceKey]) -> None:
        op, whole = binding.op, None
        if isinstance(op, Operator):
            self.values[binding.result] = self.apply(op, binding)
        elif isinstance(op, FunctionRef) and isinstance(callee := self.module[op.name], Kernel):
            self.call_kernel(binding, callee)
        else:
            whole = self.control(op, binding)
            if len(binding.results) == 1:
                self.values[binding.result], whole = whole, None
        results = set(binding.results)
        # Before the results are unpacked: the VM looks ahead for these when it makes a call.
        for each in (each for each in spent if each not in results):
            self.release(self.values[each] if isinstance(each, Value) else self.workspaces[each])
        if whole is not None:
            for index, value in enumerate(binding.results):
                self.values[value] = self.call(Builtin.TUPLE_ITEM, whole, index)
            self.release(whole)
        unused = results.intersection(spent)
        for value in (value for value in binding.results if value in unused):
            self.release(self.values[value])

    def all_held(self, operands: Sequence[Operand], places: Iterator[VirtualDevice]) -> list[Held]:
        return [self.held(operand, memory_of(next(places))) for operand in operands]

    def apply(self, op: Operator, binding: Binding) -> vm.Register:
        """The operators that the VM runs itself."""
        result, attrs = binding.result, binding.attrs
        type_, device = result.type, memory_of(result.place)
        source = memory_of(place_named(attrs["src"])) if op is ops.device_copy else device
        host = device and memory_of(ON_HOST)
        args = [
            self.held(arg, host if at in op.host_inputs else source)
            for at, arg in enumerate(binding.args)
        ]
        match op:
            case ops.make_tuple:
                return self.call(Builtin.MAKE_TUPLE, *args)
            case ops.tuple_item:
                return self.call(Builtin.TUPLE_ITEM, args[0], attrs["index"])
            case ops.device_copy if result.offset is not None:
                place = self.tensor_for(result, type_.dtype, *map(self.size, type_.shape))
                return self.call(Builtin.COPY_INTO, args[0], device, place, device=device)
            case ops.device_copy if device:
                return self.call(Builtin.COPY_TO_DEVICE, args[0], device, device=device)
            case ops.call_external:
                described = (attrs["name"], type_.dtype, type_.rank)
                made = self.call(Builtin.CALL_REGISTERED, *described, *args, device=device)
            case ops.reshape_by:
                made = self.call(Builtin.RESHAPE_BY, *args)
            case ops.read_sizes:
                sizes = [self.call(Builtin.READ_SIZE, args[0], at) for at in range(type_.rank - 1)]
                made = self.call(Builtin.ALLOC_TENSOR, "u8", 0, *sizes, device=device)
            case ops.tick:
                number = self.call(Builtin.TICK)
                made = self.call(Builtin.ALLOC_TENSOR, "u8", 0, number, device=device)
            case ops.reveal_shape:
                made = self.call(Builtin.MOVE, args[0])
            case ops.hide_shape:
                return self.call(Builtin.MOVE, args[0])
            case ops.alloc_storage:
                size = self.call(Builtin.READ_SIZE, args[0], 0)
                made = self.call(Builtin.ALLOC_STORAGE, size, device=device)
            case ops.alloc_tensor:
                offset = self.call(Builtin.READ_SIZE, args[1], 0)
                made = self.call(Builtin.TENSOR_IN, args[0], offset, type_.dtype, args[2])
            case _ if op.is_view:
                if op is ops.match_shape:
                    given = binding.args[0]
                    wanted = zip(
                        self.bind_sizes(args[0], type_.shape), given.type.shape, strict=True
                    )
                    unproved = [None if dim == known else dim for dim, known in wanted]
                    self.check_shape(args[0], unproved, f"The tensor {given.name}")
                return self.call(Builtin.RESHAPE, args[0], *map(self.size, type_.shape))
            case _:
                raise DiagnosticError(
                    f"{op.name} is neither a kernel nor something that the VM can run.",
                    remedy="Add it before PlanDevices, Decompose and LowerOperators run.",
                )
        # Only now is the shape known.
        subject = (
            f"The result of {attrs['name']!r}" if "name" in attrs else f"The tensor {result.name}"
        )
        self.check_shape(made, self.bind_sizes(made, type_.shape), subject)
        return made

    def control(self, op: FunctionRef | Branch | Closure | Invoke, binding: Binding) -> vm.Register:
        """Return the register of the result, or of the tuple of them."""
        match op:
            case FunctionRef():
                return self.call(op.name, *self.arguments(op.name, binding.args, binding))
            case Closure():
                captured = self.arguments(op.function, binding.args, binding)
                return self.call(Builtin.MAKE_CLOSURE, op.function, *captured)
            case Invoke():
                # PlanDevices has put any constant where the closure's function wants it.
                return self.call(Builtin.INVOKE_CLOSURE, *(self.held(a, "") for a in binding.args))
        test, *rest = binding.args
        condition = self.call(Builtin.READ_SIZE, self.held(test, ""), 0)
        then, otherwise = [self.arguments(name, rest, binding) for name in op.functions]
        result = next(self.registers)
        self.instructions += [
            vm.If(condition, 3),
            vm.Call(result, op.then, then, self.origins),
            vm.Goto(2),
            vm.Call(result, op.otherwise, otherwise, self.origins),
        ]
        return result

    def arguments(
        self, name: str, args: Sequence[Operand], call: Binding
    ) -> tuple[vm.Operand, ...]:
        """For the first parameters of a bytecode function, or for all."""
        callee = self.module[name]
        assert isinstance(callee, GraphFunction)
        sizes = bind_first(callee, [arg.type for arg in args], call.attrs)
        self.require_not_negative(call)
        passed = [self.size(sizes[var]) for var in explicit_sizes(callee)]
        return (*passed, *self.all_held(args, (param.place for param in callee.params)))

    def call_kernel(self, binding: Binding, kernel: Kernel) -> None:
        for at, value in enumerate(binding.results):
            layout = (value.type.dtype, *map(self.size, value.type.shape))
            if at >= len(binding.results) - kernel.scratch:
                # Plain bytes, so that a debugger does not take what is left there for values.
                layout = ("u8", self.size(value.type.nbytes))
            self.values[value] = self.tensor_for(value, *layout)
        sizes = bind_first(kernel, [arg.type for arg in binding.args], binding.attrs)
        self.require_not_negative(binding)
        home = binding.results[0].place.device_only() if binding.results else VirtualDevice()
        places = (VirtualDevice(home, memory_scope=buffer.scope) for buffer in kernel.params)
        tensors = self.all_held((*binding.args, *binding.results), places)
        operands = (*tensors, *(self.size(sizes[var]) for var in kernel.sizes))
        flops = self.size(substitute_dim(count_useful_flops(kernel), sizes))
        call = vm.Call(None, kernel.name, operands, self.origins, flops, memory_of(home))
        self.instructions.append(call)

    def tensor_for(self, value: Value, *layout: vm.Operand) -> vm.Register:
        """Where the plan has it, or else from the allocator. `layout` is a dtype, then sizes."""
        if value.offset is None:
            return self.call(Builtin.ALLOC_TENSOR, *layout, device=memory_of(value.place))
        workspace = self.workspaces[workspace_of(value)]
        return self.call(Builtin.TENSOR_AT, workspace, value.offset, *layout)

    def require_not_negative(self, call: Binding) -> None:
        """Kernels rely on it."""
        for name, passed in call.attrs.items():
            if isinstance(passed, Expr) and not is_nonnegative(passed):
                self.check(self.size(passed), ">=", 0, f"The size {name} is negative: {{actual}}.")
