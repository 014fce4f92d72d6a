"""The exercises of lesson 10, Bytecode and the VM."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import combinations
from numbers import Integral
from typing import Any

import numpy as np

from tensorglass.workbench.course.base import Exercise
from tensorglass.workbench.course.catalog import size_code
from tensorglass.workbench.course.catalog.size_code import (
    ARGUMENTS,
    PARAMETERS,
    Code,
    Fault,
    listing,
    load_fault,
    outcomes,
    registers_of,
)

Expression = int | str | tuple[Any, ...]

_FACTORIAL: Code = [
    ("call", "r2", "vm.move", [1]),
    ("if", "r0", 4),
    ("call", "r2", "vm.mul", ["r2", "r0"]),
    ("call", "r0", "vm.sub", ["r0", 1]),
    ("goto", -3),
    ("ret", "r2"),
]
_STRAIGHT: Code = [
    ("call", "r2", "vm.sub", ["r0", "r1"]),
    ("call", "r3", "vm.mul", ["r2", "r2"]),
    ("call", "r4", "vm.add", ["r3", "r0"]),
    ("ret", "r4"),
]
_CHOICE: Code = [
    ("call", "r2", "vm.sub", ["r0", "r1"]),
    ("if", "r2", 3),
    ("call", "r3", "vm.floordiv", [100, "r2"]),
    ("goto", 2),
    ("call", "r3", "vm.move", ["r1"]),
    ("ret", "r3"),
]
# r1 is needed again after the last line that mentions it. Nothing reads r5, but it is written.
_SUMMING: Code = [
    ("call", "r2", "vm.move", [0]),
    ("if", "r0", 7),
    ("call", "r3", "vm.mul", ["r0", "r1"]),
    ("call", "r4", "vm.add", ["r3", 1]),
    ("call", "r5", "vm.move", [9]),
    ("call", "r2", "vm.add", ["r2", "r4"]),
    ("call", "r0", "vm.sub", ["r0", 1]),
    ("goto", -6),
    ("ret", "r2"),
]


def _first_difference(who: str, actual: Iterable[Any], expected: Iterable[Any]) -> str | None:
    for (first, second), got, wanted in zip(ARGUMENTS, actual, expected, strict=True):
        start = f"With r0 = {first} and r1 = {second}, {who}"
        if isinstance(got, Fault):
            return f"{start} {got.cause}"
        if got != wanted:
            return f"{start} returns {got}, but the result should be {wanted}."
    return None


class InterpreterExercise(Exercise):
    """The answer must agree with the VM, on each pair of arguments."""

    def attempt(self, answer: Any, case: Code) -> list[Any]:
        return [answer(list(case), list(arguments)) for arguments in ARGUMENTS]

    def do_nothing(self, case: Code) -> list[int]:
        return [first for first, _ in ARGUMENTS]

    def validity(self, case: Code, result: list[Any]) -> str | None:
        strays = [each for each in result if not isinstance(each, Integral)]
        return f"The interpreter must return a number, not {strays[0]!r}." if strays else None

    def equivalence(self, case: Code, result: list[int]) -> str | None:
        return _first_difference("your interpreter", result, outcomes(case))

    def smaller(self, case: Code) -> Iterator[Code]:
        return size_code.shorter(case)

    def describe(self, case: Code, result: Any) -> dict[str, str]:
        return {"Code": listing(case)}


interpret = InterpreterExercise(
    "bytecode.interpret",
    cases=[_STRAIGHT, _CHOICE, _FACTORIAL, _SUMMING],
    generate=size_code.random_code,
    points=2,
    hints=(
        "Keep the position of the next instruction in a variable, and loop until you meet a `ret`.",
        "An operand that is a string names a register. Any other stands for itself.",
        "A jump adds its offset to its own position, and no further 1. `if` jumps only when its "
        "register is zero, so a negative number goes on to the next instruction.",
    ),
)


class GeneratorExercise(Exercise):
    """The answer's code runs on the VM, and must give the value of the expression."""

    def do_nothing(self, case: Expression) -> Code:
        return [("call", "r2", "vm.move", [0]), ("ret", "r2")]

    def validity(self, case: Expression, result: Any) -> str | None:
        if not isinstance(result, list | tuple):
            return f"The answer must be a list of instructions, but is a {type(result).__name__}."
        return load_fault(list(result))

    def equivalence(self, case: Expression, result: Code) -> str | None:
        return _first_difference("your code", outcomes(result), _values_of(case))

    def goal(self, case: Expression, result: Code) -> str | None:
        if len(result) <= (allowed := _allowance(case) + 1):
            return None
        return f"The code has {len(result)} instructions, and {allowed} are allowed."

    def smaller(self, case: Expression) -> Iterator[Expression]:
        return (each for each in _simpler(case) if _is_defined(each))

    def describe(self, case: Expression, result: Any) -> dict[str, str]:
        is_listable = isinstance(result, list | tuple)
        return {"Expression": repr(case)} | ({"Your code": listing(result)} if is_listable else {})


def _value(expression: Expression, arguments: tuple[int, int]) -> int:
    match expression:
        case ("if", condition, then, otherwise):
            return _value(then if _value(condition, arguments) else otherwise, arguments)
        case (builtin, left, right):
            return size_code.ARITHMETIC[builtin](_value(left, arguments), _value(right, arguments))
        case int():
            return expression
    return arguments[PARAMETERS.index(expression)]


def _values_of(expression: Expression) -> list[int]:
    return [_value(expression, arguments) for arguments in ARGUMENTS]


def _is_defined(expression: Expression) -> bool:
    try:
        _values_of(expression)
    except ZeroDivisionError:
        return False
    return True


def _allowance(expression: Expression) -> int:
    if not isinstance(expression, tuple):
        return 1
    return (4 if expression[0] == "if" else 1) + sum(map(_allowance, expression[1:]))


def _simpler(expression: Expression) -> Iterator[Expression]:
    """With one node replaced by one of its operands."""
    if isinstance(expression, tuple):
        yield from expression[1:]
        for at in range(1, len(expression)):
            for operand in _simpler(expression[at]):
                yield (*expression[:at], operand, *expression[at + 1 :])


def _random_expression(random: np.random.Generator) -> Expression:
    def grown(depth: int) -> Expression:
        if depth == 0 or (depth < 3 and random.random() < 0.2):
            number = int(random.integers(-3, 6))
            return str(random.choice(PARAMETERS)) if random.random() < 0.7 else number
        if random.random() < 0.35:
            return ("if", grown(depth - 1), grown(depth - 1), grown(depth - 1))
        return (str(random.choice(list(size_code.ARITHMETIC))), grown(depth - 1), grown(depth - 1))

    while not _is_defined(expression := grown(3)):
        pass
    return expression


generate = GeneratorExercise(
    "bytecode.generate",
    cases=[
        7,
        "r1",
        ("vm.mul", "r0", ("vm.add", "r1", 1)),
        ("vm.sub", ("vm.mul", "r0", "r0"), ("vm.sub", "r1", "r0")),
        ("if", "r1", ("vm.floordiv", "r0", "r1"), 0),
        ("if", 0, 1, 2),
        ("vm.add", ("if", "r0", ("if", "r1", 1, 2), ("vm.add", "r1", 3)), "r0"),
    ],
    generate=_random_expression,
    points=3,
    hints=(
        "Write a recursive function that returns the code for one expression. Tell it in which "
        "register to leave the value.",
        "For a builtin, compute the left operand into register k and the right into k + 1, and "
        "then call. Start at k = 2, so that the parameters stay as they are.",
        "For an `if`, make the code of both arms first, with the same register for their results. "
        "The `if` jumps over itself, the first arm and a `goto`. That `goto` jumps over itself and "
        "the second arm.",
    ),
)


class AllocatorExercise(Exercise):
    """The renamed code runs on the VM. Interference is found by following paths."""

    def do_nothing(self, case: Code) -> dict[str, str]:
        return {register: register for register in registers_of(case)}

    def validity(self, case: Code, result: Any) -> str | None:
        if not isinstance(result, Mapping):
            return f"The answer must be a dictionary, but is a {type(result).__name__}."
        for register in registers_of(case):
            if register not in result:
                return f"{register} has no new name."
            if not size_code.is_register(name := result[register]):
                return f'{register} is renamed to {name!r}, which is not a register such as "r2".'
            if register in PARAMETERS and name != register:
                return f"{register} is a parameter, so it cannot be renamed to {name}."
        return None

    def equivalence(self, case: Code, result: Mapping[str, str]) -> str | None:
        actual = outcomes(_renamed(case, result))
        difference = _first_difference("the renamed code", actual, outcomes(case))
        # A clash is the cause of any difference, and is a fault even if these arguments hide it.
        for pair in combinations(registers_of(case), 2):
            if result[pair[0]] == result[pair[1]] and (clash := _clash(case, *pair)):
                cause = f"{clash}, but both are renamed to {result[pair[0]]}."
                return f"{cause} {difference}" if difference else cause
        return difference

    def goal(self, case: Code, result: Mapping[str, str]) -> str | None:
        code = _renamed(case, result)
        for pair in combinations(registers_of(code), 2):
            if pair != PARAMETERS and not _clash(code, *pair):
                return f"In the renamed code, {pair[0]} and {pair[1]} could still be one register."
        return None

    def smaller(self, case: Code) -> Iterator[Code]:
        return size_code.shorter(case)

    def describe(self, case: Code, result: Any) -> dict[str, str]:
        if self.validity(case, result):
            return {"Code": listing(case), "Your result": repr(result)}
        return {"Code": listing(case), "Renamed": listing(_renamed(case, result))}


def _renamed(code: Code, names: Mapping[str, str]) -> Code:
    def renamed(part: Any) -> Any:
        return list(map(renamed, part)) if isinstance(part, list) else names.get(part, part)

    return [tuple(map(renamed, instruction)) for instruction in code]


def _clash(code: Code, first: str, second: str) -> str | None:
    for position, instruction in enumerate(code):
        for written, live in ((first, second), (second, first)):
            is_written = size_code.written_by(instruction) == written
            if is_written and size_code.may_read(code, position + 1, live):
                return f"Instruction {position} writes {written} while {live} is live"
    return None


allocate_registers = AllocatorExercise(
    "bytecode.allocate_registers",
    cases=[_STRAIGHT, _CHOICE, _FACTORIAL, _SUMMING],
    generate=size_code.random_code,
    points=4,
    hints=(
        "There are three steps: find what is live at each instruction, list the pairs of "
        "registers that interfere, and choose the names.",
        "Live before an instruction: what it reads, and what is live before any instruction that "
        "may come next, less what it writes. Start with empty sets, and repeat until none changes.",
        "A call's destination interferes with all else that is live after the call. Name r0 and "
        "r1 first. Give each other register the lowest name that no register it interferes with "
        "has. This is greedy graph colouring.",
    ),
)
