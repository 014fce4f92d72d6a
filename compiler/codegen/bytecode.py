"""A lowered graph function as VM bytecode: allocate each result, then call its kernel."""

from collections.abc import Sequence
from itertools import count

from tensorglass.compiler import ops
from tensorglass.compiler.arith.dims import Dim, evaluate_dim, substitute_dim
from tensorglass.compiler.arith.expr import Apply, Const, Expr, Var
from tensorglass.compiler.diagnostics.errors import DiagnosticError, located_at
from tensorglass.compiler.ir.calls import bind_sizes
from tensorglass.compiler.ir.flops import count_flops
from tensorglass.compiler.ir.graph import Binding, FunctionRef, GraphFunction
from tensorglass.compiler.ir.liveness import last_uses
from tensorglass.compiler.ir.loops import Kernel
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.ir.values import Constant, Operand, TensorType, Value
from tensorglass.runtime import executable as vm
from tensorglass.runtime.executable import Builtin

ConstantPool = dict[Constant, vm.Constant]


def generate_bytecode(function: GraphFunction, module: IRModule, pool: ConstantPool) -> vm.Function:
    """Constants that are new to `pool` are added to it."""
    names = function.input_names or [param.name for param in function.params]
    emitter = _Emitter(function, module, pool)
    for param in function.params:
        emitter.bind_sizes(param, param.type.shape)
    for name, param in zip(names, function.params, strict=True):
        # The VM checks numbers and plain symbols at entry. That leaves sizes such as n + 1.
        computed = [dim if isinstance(dim, Apply) else None for dim in param.type.shape]
        emitter.check_sizes(param, computed, f"The parameter {name!r} of {function.name}")
    emitter.emit_body()
    return vm.Function(
        function.name,
        tuple(vm.Parameter(n, _spec(p.type)) for n, p in zip(names, function.params, strict=True)),
        tuple(emitter.instructions),
        tuple(vm.Bound(each.symbol.name, each.lowest, each.highest) for each in function.bounds),
    )


def _spec(type_: TensorType) -> vm.TensorSpec:
    dims = (
        d if isinstance(d, int) else d.name if isinstance(d, Var) else None for d in type_.shape
    )
    return vm.TensorSpec(type_.dtype, tuple(dims))


class _Emitter:
    def __init__(self, function: GraphFunction, module: IRModule, pool: ConstantPool) -> None:
        self.function, self.module, self.pool = function, module, pool
        self.registers = map(vm.Register, count())
        self.tensors: dict[Operand, vm.Register] = {
            p: next(self.registers) for p in function.params
        }
        self.sizes: dict[Expr, vm.Register] = {}
        self.flops = {kernel.name: count_flops(kernel) for kernel in module.kernels}
        self.instructions: list[vm.Call | vm.Ret] = []
        self.origins: tuple[str, ...] = ()  # of the binding in hand

    def call(self, builtin: Builtin, *args: vm.Operand) -> vm.Register:
        result = next(self.registers)
        self.instructions.append(vm.Call(result, builtin, args, self.origins))
        return result

    def tensor(self, operand: Operand) -> vm.Register | vm.Constant:
        if isinstance(operand, Constant):
            return self.pool.setdefault(operand, vm.Constant(len(self.pool)))
        return self.tensors[operand]

    def size(self, dim: Dim) -> vm.Register | int:
        """The bytecode is straight-line, so each size is computed once, where first needed."""
        if isinstance(dim, int | Const):
            return dim if isinstance(dim, int) else int(dim.value)
        if dim not in self.sizes:
            if not isinstance(dim, Apply):
                raise DiagnosticError(
                    f"Nothing gives the size {dim} a value in {self.function.name}.",
                    remedy="Make it a whole dimension of a parameter, or bind it with match_shape.",
                )
            self.sizes[dim] = self.call(Builtin[dim.op.upper()], *map(self.size, dim.operands))
        return self.sizes[dim]

    def bind_sizes(self, operand: Operand, shape: Sequence[Dim]) -> list[Dim | None]:
        """Read each new symbol from a tensor. Return the shape with None in their places."""
        rest: list[Dim | None] = list(shape)
        for axis, dim in enumerate(shape):
            if isinstance(dim, Var) and dim not in self.sizes:
                self.sizes[dim] = self.call(Builtin.DIMENSION, self.tensor(operand), axis)
                rest[axis] = None
        return rest

    def check_sizes(self, operand: Operand, shape: Sequence[Dim | None], subject: str) -> None:
        for axis, dim in enumerate(shape):
            if dim is not None:
                wanted = "{expected}" if isinstance(dim, int) else f"{dim} = {{expected}}"
                message = f"{subject} must have size {wanted} on axis {axis}, but has {{actual}}."
                actual = self.call(Builtin.DIMENSION, self.tensor(operand), axis)
                args = (actual, "==", self.size(dim), message)
                self.instructions.append(vm.Call(None, Builtin.CHECK_SIZE, args, self.origins))

    def emit_body(self) -> None:
        function = self.function
        values = [value for binding in function.bindings for value in binding.results]
        ends = [v.offset + evaluate_dim(v.type.nbytes, {}) for v in values if v.offset is not None]
        if ends:
            self.workspace = self.call(Builtin.ALLOC_WORKSPACE, max(ends))
        last = last_uses(function)
        owned: set[Operand] = set()  # the values that keep a block from the allocator's pool
        releases: dict[int, list[Value]] = {}
        for position, binding in enumerate(function.bindings):
            self.origins = tuple(span.label for span in binding.origins)
            with located_at(binding.origins):
                self.emit_binding(binding)
            for value in binding.results:
                is_view = not isinstance(binding.op, FunctionRef) and binding.op.is_view
                if binding.args[0] in owned if is_view else value.offset is None:
                    owned.add(value)
                    releases.setdefault(last[value], []).append(value)
            for value in releases.pop(position, ()):
                self.instructions.append(vm.Call(None, Builtin.RELEASE, (self.tensors[value],)))

        self.origins = ()
        results = [self.tensor(result) for result in function.results]
        if len(results) == 1 and isinstance(results[0], vm.Register):
            self.instructions.append(vm.Ret(results[0]))
        else:
            builtin = Builtin.MOVE if len(results) == 1 else Builtin.MAKE_TUPLE
            self.instructions.append(vm.Ret(self.call(builtin, *results)))

    def emit_binding(self, binding: Binding) -> None:
        op, args = binding.op, [self.tensor(arg) for arg in binding.args]
        result = binding.results[0]
        shape = result.type.shape
        if isinstance(op, FunctionRef) and isinstance(callee := self.module[op.name], Kernel):
            self.call_kernel(binding, callee)
        elif op is ops.call_external:
            name = binding.attrs["name"]
            self.tensors[result] = self.call(
                Builtin.CALL_REGISTERED, name, result.type.dtype, len(shape), *args
            )
            self.check_sizes(result, self.bind_sizes(result, shape), f"The result of {name!r}")
        elif not isinstance(op, FunctionRef) and op.is_view:
            source = binding.args[0]
            if op is ops.match_shape:
                wanted = zip(self.bind_sizes(source, shape), source.type.shape, strict=True)
                unproved = [None if dim == known else dim for dim, known in wanted]
                self.check_sizes(source, unproved, f"The tensor {source.name}")
            self.tensors[result] = self.call(Builtin.RESHAPE, args[0], *map(self.size, shape))
        else:
            raise DiagnosticError(
                f"{op.name} is neither a kernel nor something that the VM can run.",
                remedy="Add it before Decompose and LowerOperators run, so that it is lowered.",
            )

    def call_kernel(self, binding: Binding, kernel: Kernel) -> None:
        for value in binding.results:
            layout = (value.type.dtype, *map(self.size, value.type.shape))
            if value.offset is None:
                self.tensors[value] = self.call(Builtin.ALLOC_TENSOR, *layout)
            else:
                place = (self.workspace, value.offset)
                self.tensors[value] = self.call(Builtin.TENSOR_AT, *place, *layout)
        sizes = bind_sizes(kernel, [arg.type for arg in binding.args], binding.attrs)
        for name, passed in binding.attrs.items():
            if isinstance(passed, Expr):  # kernels rely on sizes not being negative
                args = (self.size(passed), ">=", 0, f"The size {name} is negative: {{actual}}.")
                self.instructions.append(vm.Call(None, Builtin.CHECK_SIZE, args, self.origins))
        tensors = map(self.tensor, (*binding.args, *binding.results))
        operands = (*tensors, *(self.size(sizes[var]) for var in kernel.sizes))
        flops = self.size(substitute_dim(self.flops[kernel.name], sizes))
        self.instructions.append(vm.Call(None, kernel.name, operands, self.origins, flops))
