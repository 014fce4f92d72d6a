"""Turn instructions into steps: small Python functions that have nothing left to look up.

A step takes the frame, a list that holds the registers. Immediates and constants get places in
the frame too, after the registers, so one `itemgetter` fetches all of a call's arguments. A step
returns None to go on to the next one, the position to jump to, or a request to enter a function.
"""

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from tensorglass.runtime.builtins.closures import Closure
from tensorglass.runtime.builtins.tensors import Tensor
from tensorglass.runtime.core.errors import BadTypeError
from tensorglass.runtime.cpu.kernels import KernelMemory, LoadedKernel
from tensorglass.runtime.cuda.kernels import CudaKernel
from tensorglass.runtime.executable import (
    Builtin,
    Call,
    Constant,
    Function,
    Goto,
    If,
    Instruction,
    Operand,
    Register,
    Ret,
)

Frame = list[Any]
Step = Callable[[Frame], "int | Enter | None"]
Fetch = Callable[[Frame], Sequence[Any]]
Callee = LoadedKernel | CudaKernel | Function | Callable[..., Any]

# The last two places of every frame.
RESULT = -2  # Takes what a call returns when it has no `dst`, and in the end what `Ret` returns.
KERNEL_MEMORY = -1

_ORIGINS_SHOWN = 8


@dataclass(frozen=True)
class Enter:
    """A call of a bytecode function, which the interpreter's loop carries out."""

    name: str
    fetch: Fetch
    destination: int
    # Registers that the caller releases next. Doing so now keeps a recursion's memory flat.
    spent: Sequence[int] = ()
    on_return: Callable[[Any], None] | None = None


class PreparedFunction:
    def __init__(
        self,
        function: Function,
        constants: Sequence[Tensor],
        find_callee: Callable[[str, str], Callee | None],  # by name and device
    ) -> None:
        self.function = function
        self._constants = constants
        self.find_callee = find_callee
        # Every call starts from a copy of this frame.
        self._blank: Frame = [None] * function.register_count
        self._places: dict[Operand, int] = {}
        self.steps = [self._step(each, at) for at, each in enumerate(function.instructions)]
        self._blank += [None, None]  # RESULT and KERNEL_MEMORY

    def new_frame(self, arguments: Sequence[Any], memory: KernelMemory) -> Frame:
        frame = self._blank.copy()
        frame[: len(arguments)] = arguments
        frame[KERNEL_MEMORY] = memory
        return frame

    def fetcher(self, operands: Sequence[Operand]) -> Fetch:
        """Return a function that reads these operands from a frame."""
        places = [self._place_of(operand) for operand in operands]
        if len(places) >= 2:
            return itemgetter(*places)
        # With fewer places an itemgetter would not return a sequence, but a slice does.
        return itemgetter(slice(places[0], places[0] + 1) if places else slice(0))

    def _place_of(self, operand: Operand) -> int:
        if isinstance(operand, Register):
            return operand.index
        if operand not in self._places:
            self._places[operand] = len(self._blank)
            value = self._constants[operand.index] if isinstance(operand, Constant) else operand
            self._blank.append(value)
        return self._places[operand]

    def _released_after(self, position: int) -> list[int]:
        """The registers that are released after a call, before anything else happens."""
        released: list[int] = []
        position += 1
        while True:
            match self.function.instructions[position]:
                case Call(_, Builtin.RELEASE, (Register(index),)):
                    released.append(index)
                    position += 1
                case Goto(offset) if offset > 0:
                    position += offset
                case _:
                    return released

    def _step(self, instruction: Instruction, position: int) -> Step:
        match instruction:
            case Call(_, Builtin.RELEASE, (Register(index),)):
                return _release_step(index)
            case Call(dst, name, args):
                callee, fetch = self.find_callee(name, instruction.device), self.fetcher(args)
                destination = RESULT if dst is None else dst.index
                if isinstance(callee, LoadedKernel):
                    return _kernel_step(callee, fetch, len(args))
                if isinstance(callee, CudaKernel):
                    launch = callee.called_from(describe_site(self.function, position))
                    return _builtin_step(launch, fetch, RESULT)
                if isinstance(callee, Function):
                    enter = Enter(name, fetch, destination, self._released_after(position))
                    return lambda frame: enter
                if callee is None:
                    return _invoke_step(fetch, destination, self._released_after(position))
                return _builtin_step(callee, fetch, destination)
            case Ret(result):
                return _return_step(result.index, end=len(self.function.instructions))
            case Goto(offset):
                return lambda frame: position + offset
            case If(condition, offset):
                return lambda frame: None if frame[condition.index] else position + offset


def _kernel_step(kernel: LoadedKernel, fetch: Fetch, slot_count: int) -> Step:
    fill_slots = struct.Struct(f"{slot_count}q").pack_into
    function = kernel.function

    def call_kernel(frame: Frame) -> None:
        memory = frame[KERNEL_MEMORY]
        values = [value if type(value) is int else value.address for value in fetch(frame)]
        fill_slots(memory.slots, 0, *values)
        if function(memory.slots, memory.context):
            raise kernel.explain_failure(memory.context)

    def call_long_kernel(frame: Frame) -> None:
        memory, arguments = frame[KERNEL_MEMORY], fetch(frame)
        values = [value if type(value) is int else value.address for value in arguments]
        fill_slots(memory.slots, 0, *values)
        if kernel.call(memory, sizes_among(arguments)):
            raise kernel.explain_failure(memory.context)

    return call_kernel if kernel.kernel.duration == "brief" else call_long_kernel


def sizes_among(arguments: Sequence[Tensor | int]) -> list[int]:
    return [value for value in arguments if type(value) is int]


def _builtin_step(function: Callable[..., Any], fetch: Fetch, destination: int) -> Step:
    def call_builtin(frame: Frame) -> None:
        frame[destination] = function(*fetch(frame))

    return call_builtin


def _invoke_step(fetch: Fetch, destination: int, spent: Sequence[int]) -> Step:
    def arguments(frame: Frame) -> Sequence[Any]:
        closure, *rest = fetch(frame)
        return [*closure.captured, *rest]

    def invoke(frame: Frame) -> Enter:
        closure = fetch(frame)[0]
        if not isinstance(closure, Closure):
            raise BadTypeError(f"Expected a closure, but found a {type(closure).__name__}.")
        if len(arguments(frame)) != len(closure.function.parameters):
            raise BadTypeError(f"{closure} got the wrong number of arguments.")
        return Enter(closure.function.name, arguments, destination, spent)

    return invoke


def _release_step(register: int) -> Step:
    def release(frame: Frame) -> None:
        frame[register] = None

    return release


def _return_step(register: int, end: int) -> Step:
    def leave(frame: Frame) -> int:
        frame[RESULT] = frame[register]
        return end

    return leave


def describe_site(function: Function, position: int) -> str:
    call = function.instructions[position]
    if not isinstance(call, Call):
        return f"in {function.name}"
    place = f"in {function.name}, calling {call.function}"
    if call.origins:
        place += f", from {'; '.join(call.origins[:_ORIGINS_SHOWN])}"
    if len(call.origins) > _ORIGINS_SHOWN:
        place += f" and {len(call.origins) - _ORIGINS_SHOWN} more"
    return place
