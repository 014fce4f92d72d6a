"""Bytecode to and from the JSON data in an executable's file. Saved files depend on every key."""

from typing import Any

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


def encode_function(function: Function) -> dict[str, Any]:
    return {
        "name": function.name,
        "parameters": [
            [each.name, _encode_spec(each.spec), *_if_any(each.device)]
            for each in function.parameters
        ],
        "instructions": [_encode_instruction(each) for each in function.instructions],
        "bounds": [[each.symbol, each.lower, each.upper] for each in function.bounds],
    }


def decode_function(data: dict[str, Any]) -> Function:
    return Function(
        data["name"],
        tuple(Parameter(name, _decode_spec(s), *rest) for name, s, *rest in data["parameters"]),
        tuple(_decode_instruction(each) for each in data["instructions"]),
        tuple(Bound(*each) for each in data["bounds"]),
    )


def _if_any(device: str) -> list[str]:
    return [device] if device else []


def _encode_spec(spec: Spec) -> dict[str, Any]:
    if isinstance(spec, PlainSpec):
        return {"plain": spec.value}
    if isinstance(spec, TupleSpec):
        return {"fields": [_encode_spec(field) for field in spec.fields]}
    return {"dtype": spec.dtype, "shape": spec.shape}


def _decode_spec(data: dict[str, Any]) -> Spec:
    if "plain" in data:
        return PlainSpec(data["plain"])
    if "fields" in data:
        return TupleSpec(tuple(_decode_spec(field) for field in data["fields"]))
    return TensorSpec(data["dtype"], tuple(data["shape"]))


def _encode_instruction(instruction: Instruction) -> list[Any]:
    match instruction:
        case Call(dst, function, args, origins, flops, device):
            operands = [_encode_operand(each) for each in args]
            index = None if dst is None else dst.index
            rest = [origins, _encode_operand(flops), *_if_any(device)]
            return ["call", index, function, operands, *rest]
        case Ret(result):
            return ["ret", result.index]
        case Goto(offset):
            return ["goto", offset]
        case If(condition, offset):
            return ["if", condition.index, offset]


def _decode_instruction(data: list[Any]) -> Instruction:
    match data:
        case ["call", int() | None as index, str(function), operands, origins, flops, *device]:
            dst = None if index is None else Register(index)
            args = tuple(_decode_operand(each) for each in operands)
            return Call(dst, function, args, tuple(origins), _decode_operand(flops), *device)
        case ["ret", int(index)]:
            return Ret(Register(index))
        case ["goto", int(offset)]:
            return Goto(offset)
        case ["if", int(index), int(offset)]:
            return If(Register(index), offset)
    raise ValueError(f"{data} is not an instruction")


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
