"""Reject bytecode that makes no sense, before any of it runs."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import get_args

from tensorglass.runtime.core.devices import parse_location
from tensorglass.runtime.core.dtypes import DTYPES
from tensorglass.runtime.core.errors import BadValueError
from tensorglass.runtime.executable.bytecode import (
    Call,
    Constant,
    Function,
    Goto,
    If,
    Instruction,
    Operand,
    PlainSpec,
    Register,
    Ret,
    Spec,
    TupleSpec,
)
from tensorglass.runtime.executable.kernel import FailureKind, Kernel
from tensorglass.runtime.executable.signatures import BUILTINS, RELATIONS

_MOST_UNUSED_REGISTERS = 2**16  # Each call makes room for all up to the highest.

_OPERAND_TYPES: dict[str, tuple[type, ...]] = {
    "register": (Register,),
    "size": (Register, int),
    "tensor": (Register, Constant),
    "value": (Register, Constant, int),
}


def validate(functions: Sequence[Function], kernels: Sequence[Kernel], constant_count: int) -> None:
    names = [*(each.name for each in functions), *(each.name for each in kernels), *BUILTINS]
    _require_distinct(names, "functions or kernels")
    for kernel in kernels:
        for failure in kernel.failures:
            if failure.kind not in get_args(FailureKind):
                raise BadValueError(f"{failure.kind!r} is not a kind of failure.", kernel.name)

    signatures = {name: builtin.signature for name, builtin in BUILTINS.items()}
    signatures |= {kernel.name: ("*value",) for kernel in kernels}
    signatures |= {each.name: ("value",) * len(each.parameters) for each in functions}
    bytecode = {each.name for each in functions}
    for function in functions:
        written = {call.dst.index for call in function.calls if call.dst is not None}
        written.update(range(len(function.parameters)))
        _FunctionCheck(function, signatures, bytecode, written, constant_count).run()


@dataclass
class _FunctionCheck:
    function: Function
    signatures: dict[str, tuple[str, ...]]
    bytecode_functions: set[str]
    written: set[int]
    constant_count: int

    def run(self) -> None:
        name, instructions = self.function.name, self.function.instructions
        _require_distinct((each.name for each in self.function.parameters), f"parameters of {name}")
        for parameter in self.function.parameters:
            _check_spec(parameter.spec, f"{name}, parameter {parameter.name!r}")
            self.check_operand(parameter.device or "cpu", "device")
        if not instructions or not isinstance(instructions[-1], Ret | Goto):
            raise BadValueError("A function must end with Ret or Goto.", name)
        if self.function.register_count > len(self.written) + _MOST_UNUSED_REGISTERS:
            raise BadValueError(f"Register {max(self.written)} is far beyond the others.", name)
        for position, instruction in enumerate(instructions):
            try:
                self.check_instruction(instruction, position)
            except BadValueError as error:
                raise BadValueError(error.cause, f"{name}, instruction {position}") from None

    def check_instruction(self, instruction: Instruction, position: int) -> None:
        match instruction:
            case Call():
                self.check_call(instruction)
            case Ret(result):
                self.check_operand(result, "register")
            case Goto(offset):
                self.check_jump(position, offset)
            case If(condition, offset):
                self.check_operand(condition, "register")
                self.check_jump(position, offset)
            case _:
                raise BadValueError(f"{instruction!r} is not an instruction.")

    def check_jump(self, position: int, offset: int) -> None:
        if not 0 <= position + offset < len(self.function.instructions):
            raise BadValueError(f"A jump by {offset} leaves the function.")

    def check_call(self, call: Call) -> None:
        if call.function not in self.signatures:
            raise BadValueError(f"There is no kernel, builtin or function {call.function!r}.")
        kinds = list(self.signatures[call.function])
        if kinds and kinds[-1].startswith("*"):
            repeated = kinds.pop()[1:]
            kinds += [repeated] * (len(call.args) - len(kinds))
        if len(kinds) != len(call.args):
            raise BadValueError(
                f"{call.function} takes {len(kinds)} arguments, but is given {len(call.args)}."
            )
        for operand, kind in zip(call.args, kinds, strict=True):
            self.check_operand(operand, kind)
        self.check_operand(call.flops, "size")
        self.check_operand(call.device or "cpu", "device")
        if call.dst is not None:
            self.check_operand(call.dst, "register")

    def check_operand(self, operand: Operand, kind: str) -> None:
        if type(operand) not in _OPERAND_TYPES.get(kind, (str,)):
            raise BadValueError(f"Expected a {kind}, but found {operand!r}.")
        match operand:
            case Register(index) if index < 0 or index not in self.written:
                raise BadValueError(f"Register {index} is neither a parameter nor ever written.")
            case Constant(index) if not 0 <= index < self.constant_count:
                raise BadValueError(f"There is no constant {index}.")
            case int() if not -(2**63) <= operand < 2**63:
                raise BadValueError(f"The immediate {operand} does not fit in 64 bits.")
            case str() if kind == "dtype" and operand not in DTYPES:
                raise BadValueError(f"{operand!r} is not a dtype.")
            case str() if kind == "relation" and operand not in RELATIONS:
                raise BadValueError(f"{operand!r} is not one of {' '.join(RELATIONS)}.")
            case str() if kind == "function" and operand not in self.bytecode_functions:
                raise BadValueError(f"There is no bytecode function {operand!r}.")
            case str() if kind == "device":
                parse_location(operand)


def _check_spec(spec: Spec, place: str) -> None:
    if isinstance(spec, PlainSpec):
        return
    if isinstance(spec, TupleSpec):
        for field in spec.fields:
            _check_spec(field, place)
        return
    if spec.dtype not in DTYPES:
        raise BadValueError(f"{spec.dtype!r} is not a dtype.", place)
    for size in spec.shape:
        if not (size is None or isinstance(size, str) or (type(size) is int and size >= 0)):
            raise BadValueError(f"{size!r} is not a dimension.", place)


def _require_distinct(names: Iterable[str], what: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise BadValueError(f"{count} {what} are named {name!r}.")
