"""The disassembler."""

import json
from collections.abc import Iterator, Sequence

from tensorglass.runtime.core.dtypes import Array, dtype_name
from tensorglass.runtime.executable.bytecode import (
    Call,
    Constant,
    Function,
    Goto,
    If,
    Instruction,
    Operand,
    Register,
    Ret,
    TensorSpec,
)
from tensorglass.runtime.executable.kernel import Kernel

_ORIGINS_SHOWN = 3


def disassemble(
    functions: Sequence[Function],
    constants: Sequence[Array],
    constant_devices: Sequence[str],
    kernels: Sequence[Kernel],
) -> str:
    sections = [list(_function_lines(function)) for function in functions]
    sections.append([f"kernel {_name(kernel.name)}" for kernel in kernels])
    sections.append(
        [
            f"constant c{index}: {TensorSpec(dtype_name(array.dtype), array.shape)}{_on(device)}"
            for index, (array, device) in enumerate(zip(constants, constant_devices, strict=True))
        ]
    )
    return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n"


def _function_lines(function: Function) -> Iterator[str]:
    parameters = ", ".join(
        f"r{index} {_name(parameter.name)}: {parameter.spec}{_on(parameter.device)}"
        for index, parameter in enumerate(function.parameters)
    )
    bounds = f" where {', '.join(map(str, function.bounds))}" if function.bounds else ""
    yield f"function {_name(function.name)}({parameters}){bounds}:"
    for position, instruction in enumerate(function.instructions):
        yield f"{position:5}  {instruction_text(instruction)}"


def instruction_text(instruction: Instruction) -> str:
    match instruction:
        case Call(dst, function, args, origins, _, device):
            assignment = "" if dst is None else f"{_operand(dst)} = "
            call = f"{_name(function)}({', '.join(map(_operand, args))})"
            return f"call  {assignment}{call}{_on(device)}{_comment(origins)}"
        case Ret(result):
            return f"ret   {_operand(result)}"
        case Goto(offset):
            return f"goto  {offset:+}"
        case If(condition, offset):
            return f"if    {_operand(condition)} else {offset:+}"


def _operand(operand: Operand) -> str:
    match operand:
        case Register(index):
            return f"r{index}"
        case Constant(index):
            return f"c{index}"
        case _:
            return json.dumps(operand, ensure_ascii=False)


def _on(device: str) -> str:
    return f" on {device}" if device else ""


def _comment(origins: Sequence[str]) -> str:
    origins = list(dict.fromkeys(origins))  # calls on one source line have equal labels
    shown = [_name(origin) for origin in origins[:_ORIGINS_SHOWN]]
    if len(origins) > _ORIGINS_SHOWN:
        shown.append(f"{len(origins) - _ORIGINS_SHOWN} more")
    return f"  # {'; '.join(shown)}" if shown else ""


def _name(name: str) -> str:
    """Quote a name that would otherwise break its line."""
    return str(name) if name and name.isprintable() else json.dumps(name)
