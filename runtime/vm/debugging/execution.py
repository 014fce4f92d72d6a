"""The interpreter's loop, turned inside out: one instruction for each call of `advance`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tensorglass.runtime.builtins.tensors import Tensor
from tensorglass.runtime.executable import Builtin, Call, Constant, Operand, Register
from tensorglass.runtime.executable.signatures import COPIES
from tensorglass.runtime.vm.debugging.ledger import Ledger, tensors_in
from tensorglass.runtime.vm.debugging.nans import NanReport, find_nans
from tensorglass.runtime.vm.debugging.text import operand_name
from tensorglass.runtime.vm.interpreter import Interpreter
from tensorglass.runtime.vm.results import export
from tensorglass.runtime.vm.steps import RESULT, Enter, Frame, PreparedFunction

_WRITING_BUILTINS = (*COPIES, Builtin.CALL_REGISTERED)


@dataclass
class Activation:
    """A call that is under way. While it waits for another, `position` stays at that call."""

    code: PreparedFunction
    frame: Frame
    position: int = 0
    destination: int = RESULT  # the caller's register for the result


class Execution:
    def __init__(self, interpreter: Interpreter) -> None:
        self._interpreter = interpreter
        self._kernels = {kernel.name: kernel for kernel in interpreter.executable.kernels}
        self.ledger = Ledger()
        self.stack: list[Activation] = []
        self.executed = 0
        self.result: Any = None

    def start(self, name: str, arguments: Sequence[Any]) -> None:
        frame = self._interpreter.start(name, arguments)
        self.stack.append(Activation(self._interpreter.functions[name], frame))

    def advance(self, looks_for_nans: bool) -> NanReport | None:
        """Run one instruction. If it raises, the position stays at it."""
        top = self.stack[-1]
        instruction = top.code.function.instructions[top.position]
        report = None
        if isinstance(instruction, Call):
            outcome, report = self._call(top, instruction, looks_for_nans)
        else:
            outcome = top.code.steps[top.position](top.frame)
        if isinstance(outcome, Enter):
            frame = self._interpreter.enter(outcome, top.frame, len(self.stack) - 1)
            callee = self._interpreter.functions[outcome.name]
            self.stack.append(Activation(callee, frame, destination=outcome.destination))
        elif outcome == len(top.code.steps):
            self._return()
        else:
            top.position = top.position + 1 if outcome is None else outcome
        self.executed += 1
        return report

    def nan_in_arguments(self) -> NanReport | None:
        first = self.stack[0]
        function = first.code.function
        for index, parameter in enumerate(function.parameters):
            for found in find_nans(tensors_in(first.frame[index], f"r{index}"), self.ledger):
                return NanReport(found.tensor, found.index, function.name, parameter=parameter.name)
        return None

    def _call(
        self, top: Activation, call: Call, looks_for_nans: bool
    ) -> tuple[int | Enter | None, NanReport | None]:
        arguments = [self._value(operand, top.frame) for operand in call.args]
        kernel = self._kernels.get(call.function)
        is_watched = looks_for_nans and (kernel is not None or call.function in _WRITING_BUILTINS)
        # Before the call, which may write over what it reads.
        inherited = find_nans(_named(call.args, arguments), self.ledger) if is_watched else ()
        outputs = self.ledger.outputs(kernel, arguments) if kernel else []
        for at in outputs:
            self.ledger.note_writing(arguments[at])

        if call.function == Builtin.OPEN_POOL and call.dst:
            # Memory of its own, so that a run which stands still keeps no other from the pool.
            memory = self._interpreter.memory.on(call.device)
            top.frame[call.dst.index] = self._interpreter.pools.open_private(memory, arguments[0])
            return None, None
        outcome = top.code.steps[top.position](top.frame)

        for at in outputs:
            self.ledger.note_written(arguments[at])
        written = _named([call.args[at] for at in outputs], [arguments[at] for at in outputs])
        if kernel is None and call.dst and outcome is None:
            result = top.frame[call.dst.index]
            self.ledger.note_builtin(call.function, arguments, result)
            written = _named([call.dst], [result])
        if not is_watched or not (found := find_nans(written, self.ledger)):
            return outcome, None
        writer = call.args[0] if call.function == Builtin.CALL_REGISTERED else call.function
        site = (top.code.function.name, top.position, str(writer), call.origins)
        return outcome, NanReport(found[0].tensor, found[0].index, *site, inherited)

    def _return(self) -> None:
        finished = self.stack.pop()
        result = finished.frame[RESULT]
        finished.frame.clear()
        if not self.stack:
            self.result = export(result, self._interpreter.memory)
            return
        caller = self.stack[-1]
        caller.frame[finished.destination] = result
        caller.position += 1

    def _value(self, operand: Operand, frame: Frame) -> Any:
        if isinstance(operand, Constant):
            return self._interpreter.constants[operand.index]
        return frame[operand.index] if isinstance(operand, Register) else operand


def _named(operands: Sequence[Operand], values: Sequence[Any]) -> list[tuple[str, Tensor]]:
    return [
        named
        for operand, value in zip(operands, values, strict=True)
        if isinstance(operand, Register | Constant)
        for named in tensors_in(value, operand_name(operand))
    ]
