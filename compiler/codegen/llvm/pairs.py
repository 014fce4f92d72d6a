"""x86's `pmaddwd`, for the step of an integer register tile:

    i32(a[i]) * i32(b[j + 2 * ramp(8)]) + i32(a[i + 1]) * i32(b[j + 2 * ramp(8) + 1])

That is one load of the two a's, one of all sixteen b's, and one instruction. Other processors
compute the expression as it stands.
"""

from dataclasses import dataclass

from tensorglass.compiler.arith.bounds import Bounds
from tensorglass.compiler.arith.expr import Apply, Cast, Expr, Load, Ramp, as_expr
from tensorglass.compiler.arith.polynomial import Polynomial, polynomial_of
from tensorglass.compiler.codegen.llvm.writer import FunctionWriter, Operand, vector_of
from tensorglass.compiler.ir.accesses import flat_index
from tensorglass.runtime.core.processor import Processor

# By the lanes of the result: the feature that it takes, and the intrinsic.
_INSTRUCTIONS = {
    4: ("sse2", "llvm.x86.sse2.pmadd.wd"),
    8: ("avx2", "llvm.x86.avx2.pmadd.wd"),
    16: ("avx512bw", "llvm.x86.avx512.pmaddw.d.512"),
}


@dataclass(frozen=True)
class Pairs:
    shared: Load  # the one pair that every lane multiplies by
    own: Load  # a pair for each lane

    def is_in_range(self, bounds: Bounds) -> bool:
        """Whether even the pairs of inactive lanes can be read, as in a padded panel."""
        position = polynomial_of(flat_index(self.own))
        return bounds.is_below(position, polynomial_of(as_expr(self.own.buffer.size)))


def find_pairs(expr: Apply, processor: Processor) -> Pairs | None:
    if expr.dtype != "i32" or expr.lanes not in _INSTRUCTIONS:
        return None
    if _INSTRUCTIONS[expr.lanes][0] not in processor.enabled_features:
        return None
    match expr.operands:
        case (Apply("mul", (Cast(a0), Cast(b0))), Apply("mul", (Cast(a1), Cast(b1)))):
            shared, own = _as_one_load(a0, a1, 1), _as_one_load(b0, b1, expr.lanes)
            return Pairs(shared, own) if shared is not None and own is not None else None
    return None


def _as_one_load(first: Expr, second: Expr, lanes: int) -> Load | None:
    """The run of elements that two loads cover, if they take its even and its odd ones."""
    if not isinstance(first, Load) or not isinstance(second, Load):
        return None
    buffer = first.buffer
    if second.buffer != buffer or buffer.dtype not in ("i8", "u8", "i16"):
        return None
    start = polynomial_of(flat_index(first))
    if polynomial_of(flat_index(second)) != start + 1:
        return None
    if lanes > 1:
        start -= Polynomial.atom(Ramp(lanes)) * 2
    if start.to_expr().lanes > 1 or start.to_expr().reads_memory or first.lanes != lanes:
        return None
    return Load(buffer, (start.to_expr() + Ramp(2 * lanes),))


def multiply_pairs(out: FunctionWriter, shared: Operand, own: Operand) -> Operand:
    """Both hold i16. The shared pair is repeated as one i32."""
    lanes = own.lanes // 2
    repeated = out.broadcast(out.compute(f"bitcast {shared} to i32", "i32"), lanes)
    pairs = out.compute(f"bitcast {repeated} to {vector_of('i16', own.lanes)}", "i16", own.lanes)
    return out.call(_INSTRUCTIONS[lanes][1], [pairs, own], "i32", lanes)
