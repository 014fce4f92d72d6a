"""Walk the bytecode once, ahead of time, and keep only the steps that touch tensors' elements.

Before:                                          After:
    r1 = alloc_workspace(64)                         exp(x, workspace + 0)
    r2 = tensor_at(r1, 0, "f32", 4)                  sum(workspace + 0, loose)
    exp(r0, r2)
    r3 = alloc_tensor("f32")
    sum(r2, r3)

Calls of functions and closures are followed, which inlines them. A branch on the data stays a
branch: both arms are walked, and each ends by copying its result to one common place.
"""

from collections.abc import Sequence
from typing import Any

from tensorglass.runtime.builtins.closures import Closure
from tensorglass.runtime.core.errors import Error
from tensorglass.runtime.executable import (
    Builtin,
    Call,
    Constant,
    Executable,
    Function,
    Goto,
    If,
    Kernel,
    Operand,
    Register,
    Ret,
)
from tensorglass.runtime.export.pools import PoolRegions
from tensorglass.runtime.export.program import CallKernel, Copy, Else, EndIf, Step, Tensor, Then
from tensorglass.runtime.export.values import Builtins, NotExportableError, Unknown, depends_on_data

MOST_STEPS = 50_000
DEEPEST_CALL = 100

Registers = dict[int, Any]


class Walk:
    def __init__(self, executable: Executable, pools: PoolRegions) -> None:
        self.functions = {function.name: function for function in executable.functions}
        self.kernels = {kernel.name: kernel for kernel in executable.kernels}
        self.pools = pools
        self.steps: list[Step] = []
        self.builtins = Builtins(self.steps)
        self.callers: list[str] = []

    def invoke(self, function: Function, arguments: Sequence[Any]) -> Any:
        if function.name in self.callers:
            raise NotExportableError(
                f"Cannot export {function.name}: it is recursive, so its memory has no bound.",
                remedy="Write out a fixed number of steps, or call the model in a loop from C.",
            )
        if len(self.callers) > DEEPEST_CALL or len(self.steps) > MOST_STEPS:
            limits = f"{DEEPEST_CALL} calls deep or {MOST_STEPS:,} steps long"
            raise NotExportableError(f"Cannot export a program that is more than {limits}.")
        self.callers.append(function.name)
        result = self.run(function, dict(enumerate(arguments)), 0, len(function.instructions))
        self.callers.pop()
        return result

    def run(self, function: Function, registers: Registers, position: int, stop: int) -> Any:
        while position < stop:
            match instruction := function.instructions[position]:
                case Call():
                    self.call(instruction, registers)
                    position += 1
                case Ret(result) if stop == len(function.instructions):
                    return registers[result.index]
                case If(test, offset) if offset > 0 and isinstance(registers[test.index], Unknown):
                    position = self.branch(function, registers, instruction, position)
                case If(test, offset) if offset > 0:
                    position += 1 if registers[test.index] else offset
                case Goto(offset) if offset > 0:
                    position += offset
                case _:
                    raise _odd_jump(function)
        return None

    def branch(self, function: Function, registers: Registers, jump: If, position: int) -> int:
        """The first arm ends with a jump over the second. Return the position after both."""
        middle = position + jump.offset - 1
        over = function.instructions[middle]
        if not isinstance(over, Goto) or over.offset <= 0:
            raise _odd_jump(function)
        first, second = dict(registers), dict(registers)
        self.steps.append(Then((registers[jump.condition.index].element,)))
        self.run(function, first, position + 1, middle)
        end_of_first = len(self.steps)
        self.steps.append(Else(()))
        self.run(function, second, middle + 1, middle + over.offset)

        def join(one: Any, other: Any) -> Any:
            match one, other:
                case _ if one == other:
                    return one
                case tuple(), tuple():
                    return tuple(map(join, one, other))
                case Tensor(), Tensor() if one.shape == other.shape:
                    common = self.builtins.alloc_tensor(one.dtype, *one.shape)
                    self.steps.insert(end_of_first, Copy((one, common)))
                    self.steps.append(Copy((other, common)))
                    return common
            raise NotExportableError(
                "Cannot export a branch whose arms give different shapes or closures.",
                place=f"in {function.name}",
                remedy="Have both arms return tensors of the same fixed shapes.",
            )

        registers |= {
            index: join(first[index], second[index]) for index in first if index in second
        }
        self.steps.append(EndIf(()))
        return middle + over.offset

    def call(self, call: Call, registers: Registers) -> None:
        try:
            result = self.result_of(call, [self.value_of(each, registers) for each in call.args])
        except Error as error:
            place = error.place or ", ".join(call.origins)
            raise type(error)(error.cause, place, error.remedy) from None
        if call.dst is not None:
            registers[call.dst.index] = result

    def value_of(self, operand: Operand, registers: Registers) -> Any:
        match operand:
            case Register(index):
                return registers[index]
            case Constant(index):
                return self.pools.constants[index]
        return operand

    def result_of(self, call: Call, args: list[Any]) -> Any:
        name = call.function
        if name != Builtin.RELEASE and any(isinstance(each, Unknown) for each in args):
            raise depends_on_data()
        if name in self.kernels:
            return self.call_kernel(self.kernels[name], args, call.origins)
        if name in self.functions:
            return self.invoke(self.functions[name], args)
        match name:
            case Builtin.OPEN_POOL:
                return self.pools.open(args[0])
            case Builtin.ALLOC_WORKSPACE if len(self.callers) == 1:
                return self.pools.default_workspace(args[0], call.device)
            case Builtin.MAKE_CLOSURE:
                return Closure(self.functions[args[0]], tuple(args[1:]))
            case Builtin.INVOKE_CLOSURE:
                return self.invoke(args[0].function, [*args[0].captured, *args[1:]])
            case Builtin.CALL_REGISTERED:
                raise NotExportableError(
                    f"Cannot export call_external of {args[0]!r}: it is a Python function.",
                    remedy="Write it with operators or as a kernel, or split the model there.",
                )
            case Builtin.TICK:
                raise NotExportableError(
                    "Cannot export a random draw: exported code keeps nothing between calls.",
                    remedy="Draw the numbers in C, and pass them as an input.",
                )
        return self.builtins.table[name](*args)

    def call_kernel(self, kernel: Kernel, args: list[Any], origins: tuple[str, ...]) -> None:
        if kernel.driver:
            raise NotExportableError(
                f"Cannot export the kernel {kernel.name}: it is a Python function.",
                remedy="Have the target's build function return a kernel.",
            )
        if kernel.gpu:
            cause = f"Cannot export the kernel {kernel.name}: it is for CUDA."
            raise NotExportableError(cause, remedy='Compile with target="cpu".')
        if on_heap := [each.description for each in kernel.failures if each.kind == "memory"]:
            raise NotExportableError(
                f"Cannot export the kernel {kernel.name}: it takes {on_heap[0]} from the heap.",
                remedy="Compile with HoistScratch, which is on from opt_level 1, and fixed sizes.",
            )
        tensors = tuple(each for each in args if isinstance(each, Tensor))
        self.steps.append(CallKernel(tensors, kernel, tuple(args[len(tensors) :]), origins))


def _odd_jump(function: Function) -> NotExportableError:
    return NotExportableError(
        f"Cannot export {function.name}: its jumps are not an if and an else."
    )
