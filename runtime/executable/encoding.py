"""Bytecode to and from the JSON data in an executable's file. Saved files depend on every key."""

import reprlib
from dataclasses import dataclass
from typing import Any

from tensorglass.runtime.core.errors import BadValueError
from tensorglass.runtime.executable.bytecode import (
    Bound,
    Call,
    Constant,
    Function,
    Goto,
    If,
    Instruction,
    Operand,
    Parameter,
    PlainSpec,
    Register,
    Ret,
    Spec,
    TensorSpec,
    TupleSpec,
)


@dataclass(frozen=True)
class StoredFunction:
    name: str
    parameters: list[tuple[str, Any, str]]  # a name, a spec and a device
    instructions: list[object]
    bounds: list[tuple[str, int, int | None]]


def encode_function(function: Function) -> StoredFunction:
    return StoredFunction(
        function.name,
        [(each.name, _encode_spec(each.spec), each.device) for each in function.parameters],
        [_encode_instruction(each) for each in function.instructions],
        [(each.symbol, each.lower, each.upper) for each in function.bounds],
    )


def decode_function(stored: StoredFunction) -> Function:
    """This checks only the form. `validate` checks the operands, and that it all makes sense."""
    return Function(
        stored.name,
        tuple(Parameter(name, _decode_spec(spec), on) for name, spec, on in stored.parameters),
        tuple(_decode_instruction(each) for each in stored.instructions),
        tuple(Bound(*each) for each in stored.bounds),
    )


def _encode_spec(spec: Spec) -> dict[str, Any]:
    if isinstance(spec, PlainSpec):
        return {"plain": spec.value}
    if isinstance(spec, TupleSpec):
        return {"fields": [_encode_spec(field) for field in spec.fields]}
    return {"dtype": spec.dtype, "shape": spec.shape}


def _decode_spec(data: Any) -> Spec:
    match data:
        case {"plain": str(name)} if name in list(PlainSpec):
            return PlainSpec(name)
        case {"fields": list(fields)}:
            return TupleSpec(tuple(map(_decode_spec, fields)))
        case {"dtype": str(dtype), "shape": list(shape)}:
            return TensorSpec(dtype, tuple(shape))
    raise BadValueError(f"{reprlib.repr(data)} is not the type of a parameter.")


def _encode_instruction(instruction: Instruction) -> list[Any]:
    match instruction:
        case Call(dst, function, args, origins, flops, device):
            operands = [_encode_operand(each) for each in args]
            index = None if dst is None else dst.index
            return ["call", index, function, operands, origins, _encode_operand(flops), device]
        case Ret(result):
            return ["ret", result.index]
        case Goto(offset):
            return ["goto", offset]
        case If(condition, offset):
            return ["if", condition.index, offset]


def _decode_instruction(data: Any) -> Instruction:
    match data:
        case ["call", int() | None as index, str(name), list(args), list(origins), flops, str(on)]:
            dst = None if index is None else Register(index)
            operands = tuple(map(_decode_operand, args))
            return Call(dst, name, operands, tuple(map(str, origins)), _decode_operand(flops), on)
        case ["ret", int(index)]:
            return Ret(Register(index))
        case ["goto", int(offset)]:
            return Goto(offset)
        case ["if", int(index), int(offset)]:
            return If(Register(index), offset)
    raise BadValueError(f"{reprlib.repr(data)} is not an instruction.")


def _encode_operand(operand: Operand) -> Any:
    match operand:
        case Register(index):
            return {"register": index}
        case Constant(index):
            return {"constant": index}
    return operand


def _decode_operand(data: Any) -> Any:
    match data:
        case {"register": int(index)}:
            return Register(index)
        case {"constant": int(index)}:
            return Constant(index)
    return data
