"""The scalar operations as LLVM instructions. Each works on vectors just the same."""

import numpy as np

from tensorglass.compiler.codegen.approximations import HALF_POWER
from tensorglass.compiler.codegen.llvm import halves
from tensorglass.compiler.codegen.llvm.writer import (
    FunctionWriter,
    Operand,
    literal,
    overload,
    value_type,
)
from tensorglass.runtime.core.dtypes import HALVES, is_float, is_signed, size_in_bytes, to_numpy

# `contract` lets LLVM make one fused multiply-add of a product and a sum. Nothing else is relaxed.
_FLOAT_OPCODES = {
    "add": "fadd contract",
    "sub": "fsub contract",
    "mul": "fmul contract",
    "div": "fdiv",
    "lt": "fcmp olt",
    "le": "fcmp ole",
    "eq": "fcmp oeq",
    "ne": "fcmp une",
}
_FLOAT_INTRINSICS = {
    "abs": "fabs",
    "sqrt": "sqrt",
    "floor": "floor",
    "ceil": "ceil",
    "round": "rint",
}


def operate(out: FunctionWriter, op: str, dtype: str, operands: list[Operand]) -> Operand:
    """Apply an operation that cannot fail to operands of `dtype`, all with the same lanes."""
    if op == "select":
        return out.select(*operands)
    if is_float(dtype):
        return _on_floats(out, op, operands)
    first, sign = operands[0], "s" if is_signed(dtype) else "u"
    match op:
        case "lt" | "le":
            return out.binary(f"icmp {sign}{op}", *operands)
        case "eq" | "ne":
            return out.binary(f"icmp {op}", *operands)
        case "min" | "max":
            return out.intrinsic(sign + op, *operands)
        case "neg":
            return out.binary("sub", like(0, first), first)
        case "abs":
            return out.intrinsic("abs", first, literal(False, "i1")) if sign == "s" else first
        case "bitwise_and":
            return out.binary("and", *operands)
        case "not":
            return out.binary("xor", first, like(True, first))
    return out.binary(op, *operands)


def like(value: float, other: Operand) -> Operand:
    return literal(value, other.element, other.lanes)


def compare_lanes(out: FunctionWriter, predicate: str, limit: Operand, lanes: int) -> Operand:
    """Compare 0, 1, 2, ... with an index. Held near that range, it fits lanes as narrow as f32."""
    near = out.intrinsic("smin", out.intrinsic("smax", limit, like(-1, limit)), like(lanes, limit))
    numbers = Operand("i32", f"<{', '.join(f'i32 {lane}' for lane in range(lanes))}>", lanes)
    limits = out.broadcast(out.convert("trunc", near, "i32"), lanes)
    return out.binary(f"icmp {predicate}", numbers, limits)


def _on_floats(out: FunctionWriter, op: str, operands: list[Operand]) -> Operand:
    first = operands[0]
    if op in _FLOAT_OPCODES:
        return out.binary(_FLOAT_OPCODES[op], *operands)
    if op in _FLOAT_INTRINSICS:
        return out.intrinsic(_FLOAT_INTRINSICS[op], first)
    if op == "neg":
        return out.compute(f"fneg {first}", first.element, first.lanes)
    if op in ("min", "max"):
        # A comparison with NaN is false, which picks `first`. That is one x86 instruction, and
        # enough when the other side is a constant, as in relu: LLVM deletes the second test.
        second = operands[1]
        beats = out.binary("fcmp olt" if op == "min" else "fcmp ogt", second, first)
        best = out.select(beats, second, first)
        return out.select(out.binary("fcmp uno", second, second), second, best)
    if op == HALF_POWER:
        return _half_power_of_two(out, first)
    return _call_c_library(out, op + ("f" if first.element == "float" else ""), operands)


def _half_power_of_two(out: FunctionWriter, power: Operand) -> Operand:
    # Converting NaN gives poison. Any integer will do for it, as the other factor is NaN too.
    n = out.compute(f"freeze {out.convert('fptosi', power, 'i32')}", "i32", power.lanes)
    exponent_field = out.binary("shl", out.binary("add", n, like(126, n)), like(23, n))
    return out.convert("bitcast", exponent_field, "float")


def _call_c_library(out: FunctionWriter, function: str, operands: list[Operand]) -> Operand:
    element, lanes = operands[0].element, operands[0].lanes
    if lanes == 1:
        return out.call(function, operands, element)
    result = Operand(element, "poison", lanes)
    for lane in range(lanes):
        args = [out.compute(f"extractelement {each}, i64 {lane}", element) for each in operands]
        value = out.call(function, args, element)
        result = out.compute(f"insertelement {result}, {value}, i64 {lane}", element, lanes)
    return result


def divide(out: FunctionWriter, op: str, signed: bool, value: Operand, divisor: Operand) -> Operand:
    """`floordiv`, `mod` or `truncdiv` by a divisor that is not zero."""
    if not signed:
        return out.binary("urem" if op == "mod" else "udiv", value, divisor)
    # The lowest integer divided by -1 overflows, and the processor would trap.
    negates = out.binary("icmp eq", divisor, like(-1, divisor))
    divisor = out.select(negates, like(1, divisor), divisor)
    value = out.select(negates, out.binary("sub", like(0, value), value), value)
    if op == "truncdiv":
        return out.binary("sdiv", value, divisor)
    # The processor rounds towards zero. That is one too high if an inexact quotient is negative.
    remainder, zero = out.binary("srem", value, divisor), like(0, value)
    signs_differ = out.binary("icmp slt", out.binary("xor", remainder, divisor), zero)
    is_too_high = out.binary("and", signs_differ, out.binary("icmp ne", remainder, zero))
    if op == "mod":
        return out.binary("add", remainder, out.select(is_too_high, divisor, zero))
    quotient = out.binary("sdiv", value, divisor)
    return out.binary("sub", quotient, out.convert("zext", is_too_high, value.element))


def fold_lanes(out: FunctionWriter, op: str, dtype: str, vector: Operand) -> Operand:
    if vector.lanes == 1:
        return vector
    args, flags = [vector], ""
    if not is_float(dtype):
        name = op if op in ("add", "mul") else ("s" if is_signed(dtype) else "u") + op
    elif op in ("min", "max"):
        # Looking for NaN once is much cheaper than at every step of the fold.
        name = f"llvm.vector.reduce.f{op}.{overload(vector)}"
        best = out.call(name, args, vector.element, 1, "nnan nsz ")
        has_nan = out.any_lane(out.binary("fcmp uno", vector, vector))
        return out.select(has_nan, like(float("nan"), best), best)
    else:  # `reassoc` allows a tree of additions in place of a chain
        name, flags = f"f{op}", "reassoc "
        args.insert(0, literal(-0.0 if op == "add" else 1.0, vector.element))
    return out.call(f"llvm.vector.reduce.{name}.{overload(vector)}", args, vector.element, 1, flags)


def convert(out: FunctionWriter, value: Operand, source: str, target: str) -> Operand:
    if source in HALVES:
        return convert(out, halves.widen(out, value, source), "f32", target)
    if target in HALVES:
        return halves.narrow(out, convert(out, value, source, "f32"), target)
    element = value_type(target)
    if target == "bool":
        return operate(out, "ne", source, [value, like(0, value)])
    if element == value.element:
        return value
    widens = source == "bool" or size_in_bytes(target) > size_in_bytes(source)
    if is_float(source) and is_float(target):
        return out.convert("fpext" if widens else "fptrunc", value, element)
    if is_float(source) and size_in_bytes(target) < 4:
        return _saturate(out, value, source, target)
    if is_float(source):
        types = f"{overload(Operand(element, '', value.lanes))}.{overload(value)}"
        name = "fptosi" if is_signed(target) else "fptoui"
        return out.call(f"llvm.{name}.sat.{types}", [value], element, value.lanes)
    if is_float(target):
        return out.convert("sitofp" if is_signed(source) else "uitofp", value, element)
    extend = "sext" if is_signed(source) else "zext"
    return out.convert(extend if widens else "trunc", value, element)


def _saturate(out: FunctionWriter, value: Operand, source: str, target: str) -> Operand:
    """LLVM's saturating conversion goes lane by lane. Floats hold a narrow integer's limits
    exactly, so clamping them first does the same on whole vectors."""
    limits = np.iinfo(to_numpy(target))
    value = out.select(out.binary("fcmp uno", value, value), like(0, value), value)
    value = operate(out, "max", source, [value, like(limits.min, value)])
    value = operate(out, "min", source, [value, like(limits.max, value)])
    return out.convert("trunc", out.convert("fptosi", value, "i32"), value_type(target))
