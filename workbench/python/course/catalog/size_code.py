"""Bytecode on sizes, written as plain tuples, and run on the real VM. Lesson 10 has the forms."""

import operator
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorglass.runtime import executable as vm
from tensorglass.runtime.core.errors import BadValueError, Error
from tensorglass.runtime.core.processor import host_processor
from tensorglass.runtime.vm import VirtualMachine

Instruction = tuple[Any, ...]
Code = list[Instruction]

PARAMETERS = ("r0", "r1")
ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    f"vm.{function.__name__}": function
    for function in (operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod)
} | {"vm.min": min, "vm.max": max}
ARGUMENTS = ((7, 3), (0, 0), (0, 5), (4, 0), (1, 1), (2, 9))

_MOST_STEPS = 2000
_REGISTER = re.compile(r"r(0|[1-9][0-9]{0,3})")


def is_register(operand: object) -> bool:
    return isinstance(operand, str) and _REGISTER.fullmatch(operand) is not None


def assemble(code: Sequence[Instruction]) -> vm.Executable:
    """Raises an error, which names the instruction, for code that the VM would not load."""
    parameters = tuple(vm.Parameter(name, vm.PlainSpec.SIZE) for name in ("a", "b"))
    instructions = tuple(_assembled(each, position) for position, each in enumerate(code))
    return vm.Executable([vm.Function("main", parameters, instructions)], [], [], host_processor())


def _assembled(instruction: Instruction, position: int) -> vm.Instruction:
    def refuse(cause: str, remedy: str) -> BadValueError:
        return BadValueError(cause, f"main, instruction {position}", remedy)

    def register(name: Any) -> vm.Register:
        if not is_register(name):
            raise refuse(f"{name!r} is not a register.", 'Write one from "r0" to "r9999".')
        return vm.Register(int(name[1:]))

    match instruction:
        case ("call", destination, str(builtin), [*operands]):
            if builtin not in (*ARITHMETIC, "vm.move"):
                raise refuse(f"{builtin!r} cannot be called here.", "Use one of the BUILTINS.")
            args = tuple(each if type(each) is int else register(each) for each in operands)
            return vm.Call(register(destination), builtin, args)
        case ("if", condition, int(offset)):
            return vm.If(register(condition), offset)
        case ("goto", int(offset)):
            return vm.Goto(offset)
        case ("ret", result):
            return vm.Ret(register(result))
    raise refuse(f"{instruction!r} is not an instruction.", "See the table of the four forms.")


@dataclass(frozen=True)
class Fault:
    cause: str


def outcomes(code: Code) -> Iterator[int | Fault]:
    """The result for each of the ARGUMENTS. Steps are counted, to end an endless loop."""
    machine = VirtualMachine(assemble(code), threads=1)
    for arguments in ARGUMENTS:
        debugger = machine.debug("main", *arguments)
        while debugger.status not in ("finished", "error") and debugger.executed < _MOST_STEPS:
            debugger.step()
        if debugger.status == "finished":
            yield debugger.result
        elif isinstance(error := debugger.error, Error):
            yield Fault(f"fails at instruction {debugger.stack[0].position}: {error.cause}")
        else:
            yield Fault(f"is still running after {_MOST_STEPS:,} instructions.")


def load_fault(code: Code) -> str | None:
    """Why the code must not be run, if there is a reason."""
    try:
        assemble(code)
    except Error as error:
        return f"In {error.place}: {error.cause} {error.remedy}".strip()
    for register in registers_of(code):
        if register not in PARAMETERS and may_read(code, 0, register):
            return f"There is a path on which {register} is read before it is written."
    return None


def written_by(instruction: Instruction) -> str | None:
    return instruction[1] if instruction[0] == "call" else None


def registers_of(code: Code) -> list[str]:
    return list(dict.fromkeys([*PARAMETERS, *filter(None, map(written_by, code))]))


def may_read(code: Code, start: int, register: str) -> bool:
    """Whether some path from `start` reads the register before it writes it."""
    reached = [start]
    for position in reached:  # the list grows as we go
        kind, *parts = code[position]
        if register in (parts[2] if kind == "call" else parts):
            return True
        if written_by(code[position]) != register:
            steps = {"call": [1], "if": [1, parts[-1]], "goto": parts, "ret": []}[kind]
            reached += {position + step for step in steps}.difference(reached)
    return False


def listing(code: Code) -> str:
    return "\n".join(f"{position:3}  {each!r}" for position, each in enumerate(code))


def shorter(code: Code) -> Iterator[Code]:
    """The code less one instruction, wherever it then still runs."""
    for gone in range(len(code) - 1):
        kept = []
        for position, each in enumerate(code):
            if each[0] in ("if", "goto"):
                target = position + each[-1]
                each = (*each[:-1], each[-1] - (target > gone) + (position > gone))
            kept.append(each)
        del kept[gone]
        if not load_fault(kept) and not any(isinstance(each, Fault) for each in outcomes(kept)):
            yield kept


def random_code(random: np.random.Generator) -> Code:
    """Arithmetic, a choice and a counted loop, in some order."""
    known = list(PARAMETERS)

    def pick() -> str:
        return str(random.choice(known[-5:]))

    def fresh() -> str:
        known.append(f"r{len(known)}")
        return known[-1]

    def mix() -> tuple[str, list[str]]:
        return str(random.choice(["vm.add", "vm.sub"])), [pick(), pick()]

    def arithmetic() -> Code:
        builtin, operands = (
            str(random.choice(list(ARITHMETIC))),
            [pick(), int(random.integers(2, 6))],
        )
        return [("call", fresh(), builtin, operands)]

    def choice() -> Code:
        test, then, otherwise = [pick(), int(random.integers(5))], mix(), mix()
        condition, result = fresh(), fresh()
        start: Code = [("call", condition, "vm.sub", test), ("if", condition, 3)]
        return [*start, ("call", result, *then), ("goto", 2), ("call", result, *otherwise)]

    def loop() -> Code:
        total, step, other = pick(), pick(), pick()
        counter, first, second = fresh(), fresh(), fresh()
        return [
            ("call", counter, "vm.move", [int(random.integers(2, 5))]),
            ("if", counter, 6),
            ("call", first, "vm.add", [step, counter]),
            ("call", second, "vm.sub", [first, other]),
            ("call", total, "vm.add", [total, second]),
            ("call", counter, "vm.sub", [counter, 1]),
            ("goto", -5),
            # As far as a compiler knows, the loop may not have run, and not have set these two.
            ("call", first, "vm.add", [total, 1]),
            ("call", second, "vm.mul", [first, 3]),
        ]

    parts = [arithmetic, arithmetic, choice, loop]
    code = [each for index in random.permutation(len(parts)) for each in parts[index]()]
    operands = [known[-1], pick()]
    return [*code, ("call", fresh(), "vm.add", operands), ("ret", known[-1])]
