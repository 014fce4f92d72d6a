"""Converting f16 and bf16 to and from f32. Generated code holds a half as its 16 bits.

            sign  exponent  fraction
    f32      1       8        23
    bf16     1       8         7      the upper half of an f32
    f16      1       5        10

Where the processor has no instruction for a conversion, LLVM would call a library that our
process may lack. So these formulas do it with integers, on whole vectors.
"""

import numpy as np

from tensorglass.compiler.codegen.llvm.writer import FunctionWriter, Operand, literal
from tensorglass.runtime.core.dtypes import to_numpy

_F32_INFINITY = 0x7F800000
_F16_INFINITY = 0x7C00
_F16_SMALLEST_NORMAL = 0x0400
_EXTRA_FRACTION_BITS = 13  # of f32, over f16
_EXTRA_BIAS = (127 - 15) << 23  # of f32's exponent, over f16's
_BITS_OF_ONE_HALF = 0x3F000000


def half_literal(value: float, dtype: str) -> Operand:
    return literal(int(np.array(value, to_numpy(dtype)).view(np.int16)), "i16")


def widen(out: FunctionWriter, half: Operand, dtype: str) -> Operand:
    if dtype == "f16" and _has_f16_instructions(out):
        return out.convert("fpext", out.convert("bitcast", half, "half"), "float")
    bits = out.convert("zext", half, "i32")
    wide = _with(out, "shl", bits, 16) if dtype == "bf16" else _f32_from_f16(out, bits)
    return out.convert("bitcast", wide, "float")


def narrow(out: FunctionWriter, value: Operand, dtype: str) -> Operand:
    """Round an f32 to the nearest half. Ties go to the even one."""
    if dtype == "f16" and _has_f16_instructions(out):
        return out.convert("bitcast", out.convert("fptrunc", value, "half"), "i16")
    bits = out.convert("bitcast", value, "i32")
    rounded = _shift_rounding(out, bits, 16) if dtype == "bf16" else _f16_from_f32(out, bits)
    # Rounding the bits of a NaN could make a number of it. All ones is a NaN in both formats.
    is_nan = out.binary("fcmp uno", value, value)
    nan = literal(0x7FFF, "i32", value.lanes)
    return out.convert("trunc", out.select(is_nan, nan, rounded), "i16")


def _has_f16_instructions(out: FunctionWriter) -> bool:
    processor = out.module.processor
    return processor.architecture in ("aarch64", "nvptx64") or "f16c" in processor.enabled_features


def _f32_from_f16(out: FunctionWriter, bits: Operand) -> Operand:
    size = _with(out, "and", bits, 0x7FFF)
    moved = _with(out, "shl", size, _EXTRA_FRACTION_BITS)
    normal = _with(out, "add", moved, _EXTRA_BIAS)
    not_finite = _with(out, "or", moved, _F32_INFINITY)
    # A subnormal f16 counts steps of 2**-24.
    steps = _with(out, "fmul", out.convert("sitofp", size, "float"), 2.0**-24)
    subnormal = out.convert("bitcast", steps, "i32")
    wide = out.select(_with(out, "icmp slt", size, _F16_INFINITY), normal, not_finite)
    wide = out.select(_with(out, "icmp slt", size, _F16_SMALLEST_NORMAL), subnormal, wide)
    return out.binary("or", wide, _with(out, "shl", _with(out, "and", bits, 0x8000), 16))


def _f16_from_f32(out: FunctionWriter, bits: Operand) -> Operand:
    size = _with(out, "and", bits, 0x7FFFFFFF)
    rounded = _shift_rounding(out, _with(out, "sub", size, _EXTRA_BIAS), _EXTRA_FRACTION_BITS)
    normal = out.intrinsic("smin", rounded, literal(_F16_INFINITY, "i32", bits.lanes))
    # From 0.5 upwards, f32 has steps of 2**-24 too. So adding 0.5 rounds as a subnormal f16 must.
    raised = _with(out, "fadd", out.convert("bitcast", size, "float"), 0.5)
    subnormal = _with(out, "sub", out.convert("bitcast", raised, "i32"), _BITS_OF_ONE_HALF)
    smallest_normal = (_F16_SMALLEST_NORMAL << _EXTRA_FRACTION_BITS) + _EXTRA_BIAS
    half = out.select(_with(out, "icmp slt", size, smallest_normal), subnormal, normal)
    return out.binary("or", half, _with(out, "and", _with(out, "lshr", bits, 16), 0x8000))


def _shift_rounding(out: FunctionWriter, bits: Operand, places: int) -> Operand:
    """Drop the last bits. Adding just under a half rounds, and an odd result adds the rest."""
    is_odd = _with(out, "and", _with(out, "lshr", bits, places), 1)
    nudged = out.binary("add", _with(out, "add", bits, (1 << places - 1) - 1), is_odd)
    return _with(out, "lshr", nudged, places)


def _with(out: FunctionWriter, opcode: str, value: Operand, number: float) -> Operand:
    return out.binary(opcode, value, literal(number, value.element, value.lanes))
