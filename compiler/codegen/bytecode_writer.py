"""Writing one function's instructions: its registers, its constants and its symbolic sizes."""

from collections.abc import Sequence
from itertools import count

from tensorglass.compiler.arith.dims import Dim
from tensorglass.compiler.arith.expr import Apply, Const, Expr, Var
from tensorglass.compiler.diagnostics.errors import DiagnosticError
from tensorglass.compiler.ir.values import Constant, Operand
from tensorglass.runtime import executable as vm
from tensorglass.runtime.executable import Builtin

# A constant is stored once for each memory that needs it.
ConstantPool = dict[tuple[Constant, str], vm.Constant]
Held = vm.Register | vm.Constant


class BytecodeWriter:
    def __init__(self, function: str, pool: ConstantPool) -> None:
        self.function, self.pool = function, pool
        self.registers = map(vm.Register, count())
        self.values: dict[Operand, vm.Register] = {}
        self.sizes: dict[Expr, vm.Register] = {}
        self.instructions: list[vm.Instruction] = []
        self.origins: tuple[str, ...] = ()  # of the binding in hand

    def call(self, function: str, *args: vm.Operand, device: str = "") -> vm.Register:
        result = next(self.registers)
        self.instructions.append(vm.Call(result, function, args, self.origins, device=device))
        return result

    def release(self, register: vm.Register) -> None:
        self.instructions.append(vm.Call(None, Builtin.RELEASE, (register,)))

    def held(self, operand: Operand, device: str) -> Held:
        """`device` is where a constant is needed."""
        if isinstance(operand, Constant):
            return self.pool.setdefault((operand, device), vm.Constant(len(self.pool)))
        return self.values[operand]

    def size(self, dim: Dim) -> vm.Register | int:
        """Jumps skip nothing but calls, so each size is computed once, where it is first needed."""
        if isinstance(dim, int | Const):
            return dim if isinstance(dim, int) else int(dim.value)
        if dim not in self.sizes:
            if not isinstance(dim, Apply):
                raise DiagnosticError(
                    f"Nothing gives the size {dim} a value in {self.function}.",
                    remedy="Make it a whole dimension of a parameter, or bind it with match_shape.",
                )
            self.sizes[dim] = self.call(Builtin[dim.op.upper()], *map(self.size, dim.operands))
        return self.sizes[dim]

    def bind_sizes(self, tensor: Held, shape: Sequence[Dim]) -> list[Dim | None]:
        """Read each new symbol from a tensor. Return the shape with None in their places."""
        rest: list[Dim | None] = list(shape)
        for axis, dim in enumerate(shape):
            if isinstance(dim, Var) and dim not in self.sizes:
                self.sizes[dim] = self.call(Builtin.DIMENSION, tensor, axis)
                rest[axis] = None
        return rest

    def check_shape(self, tensor: Held, shape: Sequence[Dim | None], subject: str) -> None:
        for axis, dim in enumerate(shape):
            if dim is not None:
                wanted = "{expected}" if isinstance(dim, int) else f"{dim} = {{expected}}"
                message = f"{subject} must have size {wanted} on axis {axis}, but has {{actual}}."
                self.check(self.call(Builtin.DIMENSION, tensor, axis), "==", dim, message)

    def check(self, actual: vm.Operand, relation: str, expected: Dim, message: str) -> None:
        args = (actual, relation, self.size(expected), message)
        self.instructions.append(vm.Call(None, Builtin.CHECK_SIZE, args, self.origins))
