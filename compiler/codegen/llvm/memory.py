"""Loads and stores: of one element, of consecutive ones or of scattered ones, masked or not."""

from tensorglass.compiler.arith.buffer import Buffer
from tensorglass.compiler.codegen.llvm.arithmetic import convert, like
from tensorglass.compiler.codegen.llvm.writer import (
    FunctionWriter,
    Operand,
    literal,
    memory_type,
    overload,
    vector_of,
)
from tensorglass.runtime.core.dtypes import size_in_bytes

# An address with one lane points to `lanes` consecutive elements. One with several lanes holds
# the address of each element.


def load(
    out: FunctionWriter,
    buffer: Buffer,
    address: Operand,
    lanes: int,
    mask: Operand | None,
    is_input: bool,
) -> Operand:
    element, alignment = memory_type(buffer.dtype), size_in_bytes(buffer.dtype)
    if address.lanes == 1 and (mask is None or lanes == 1):
        # Knowing that an input never changes lets LLVM move their loads out of loops.
        note = ", !invariant.load !0" if is_input else ""
        instruction = f"load {vector_of(element, lanes)}, {address}, align {alignment}{note}"
        value = out.compute(instruction, element, lanes, buffer.name)
    else:
        zeros = literal(0, element, lanes)
        name = "load" if address.lanes == 1 else "gather"
        args = [address, mask or literal(True, "i1", lanes), zeros]
        value = out.call(_masked(name, zeros, address), args, element, lanes)
    return out.binary("icmp ne", value, like(0, value)) if buffer.dtype == "bool" else value


def load_every_other(
    out: FunctionWriter, buffer: Buffer, address: Operand, lanes: int, mask: Operand | None
) -> Operand:
    """Two loads and a shuffle beat a gather. They overlap, so as to end on the last element."""
    element, half = memory_type(buffer.dtype), lanes // 2
    halves = []
    for part in (0, 1):
        step = f"getelementptr {element}, {address}, i64 {part * (lanes - 1)}"
        # Each lane's mask goes to the place of its element, and the places between are off.
        places = [part * half + n // 2 if n % 2 == part else lanes for n in range(lanes)]
        spread = mask and _shuffle(out, mask, like(False, mask), places)
        halves.append(load(out, buffer, out.compute(step, "ptr"), lanes, spread, is_input=False))
    return _shuffle(out, halves[0], halves[1], [2 * n + (n >= half) for n in range(lanes)])


def store(
    out: FunctionWriter, buffer: Buffer, address: Operand, value: Operand, mask: Operand | None
) -> None:
    if buffer.dtype == "bool":
        value = convert(out, value, "bool", "u8")
    if address.lanes == 1 and (mask is None or value.lanes == 1):
        out.do(f"store {value}, {address}, align {size_in_bytes(buffer.dtype)}")
    else:
        name = "store" if address.lanes == 1 else "scatter"
        args = [value, address, mask or literal(True, "i1", value.lanes)]
        out.call(_masked(name, value, address), args, "void")


def prefetch(out: FunctionWriter, address: Operand) -> None:
    for_reading, into_l2, is_data = (literal(value, "i32") for value in (0, 2, 1))
    out.call("llvm.prefetch.p0", [address, for_reading, into_l2, is_data], "void")


def every_other(out: FunctionWriter, first: Operand, second: Operand, start: int) -> Operand:
    """The even (0) or the odd (1) lanes of two vectors."""
    return _shuffle(out, first, second, [start + 2 * lane for lane in range(first.lanes)])


def _shuffle(out: FunctionWriter, first: Operand, second: Operand, places: list[int]) -> Operand:
    picks = f"<{len(places)} x i32> <{', '.join(f'i32 {place}' for place in places)}>"
    return out.compute(f"shufflevector {first}, {second}, {picks}", first.element, len(places))


def _masked(name: str, value: Operand, address: Operand) -> str:
    return f"llvm.masked.{name}.{overload(value)}.{overload(address)}"
