"""Places in a running program, from the names that the user gives them."""

import re
from collections.abc import Sequence
from numbers import Integral
from typing import Any, NamedTuple

from tensorglass.runtime.builtins.closures import Closure
from tensorglass.runtime.builtins.tensors import Tensor
from tensorglass.runtime.core.errors import (
    BadTypeError,
    BadValueError,
    OutOfRangeError,
    UnknownNameError,
)
from tensorglass.runtime.executable import Call, Executable

_NAMES_SHOWN = 12


class Site(NamedTuple):
    """An instruction."""

    function: str
    position: int

    def __str__(self) -> str:
        return f"{self.function}:{self.position}"


def find_sites(executable: Executable, where: object, function: str) -> set[Site]:
    """A position in `function`, the start of a function, or each call of a kernel or builtin."""
    code = {each.name: each.instructions for each in executable.functions}
    if not isinstance(function, str) or function not in code:
        raise UnknownNameError(f"There is no function {function!r}.", remedy=_choices(list(code)))
    if isinstance(where, Integral) and not isinstance(where, bool):
        if not 0 <= int(where) < len(code[function]):
            remedy = f"Give a position from 0 to {len(code[function]) - 1}."
            raise OutOfRangeError(f"{function} has no instruction {where}.", remedy=remedy)
        return {Site(function, int(where))}
    if not isinstance(where, str):
        remedy = "Give a position, or the name of a function or a kernel."
        raise BadTypeError(f"A breakpoint cannot be at {where!r}.", remedy=remedy)
    if where in code:
        return {Site(where, 0)}
    sites = {
        Site(name, position)
        for name, instructions in code.items()
        for position, each in enumerate(instructions)
        if isinstance(each, Call) and each.function == where
    }
    if not sites:
        names = [*code, *(kernel.name for kernel in executable.kernels)]
        cause = f"The program calls no function, kernel or builtin named {where!r}."
        raise UnknownNameError(cause, remedy=_choices([n for n in names if where in n] or names))
    return sites


def find_value(name: object, registers: Sequence[Any], constants: Sequence[Tensor]) -> Any:
    """What a name such as "r3", "c0" or "r3[1]" stands for. A closure's fields are its captures."""
    pattern = r"([rc])([0-9]{1,9})((?:\[[0-9]{1,9}\])*)"
    if not isinstance(name, str) or not (match := re.fullmatch(pattern, name)):
        remedy = 'Write "r3" for a register, "c0" for a constant, or "r3[1]" for a field.'
        raise BadValueError(f"{name!r} names no register or constant.", remedy=remedy)
    value: Any = tuple(registers if match[1] == "r" else constants)
    for index in map(int, [match[2], *re.findall("[0-9]+", match[3])]):
        fields = value.captured if isinstance(value, Closure) else value
        value = fields[index] if isinstance(fields, tuple) and index < len(fields) else None
    if value is None:
        remedy = "A register is empty until it is set, and after it is released."
        raise UnknownNameError(f"{name} holds nothing.", remedy=remedy)
    return value


def _choices(names: Sequence[str]) -> str:
    more = ", ..." if len(names) > _NAMES_SHOWN else "."
    return f"Choose from {', '.join(names[:_NAMES_SHOWN])}{more}"
