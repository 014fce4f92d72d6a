"""x86's integer dot products, for the step of a register tile:

    sums + (i32(a[i]) * i32(b[j + 2 * ramp(8)]) + i32(a[i + 1]) * i32(b[j + 2 * ramp(8) + 1]))

That is one load of the two a's, one of all sixteen b's, and `pmaddwd`. With the VNNI extension,
`vpdpwssd` does the outer addition too, and `vpdpbusd` does the same for bundles of four bytes.
Other processors compute the expression as it stands.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from tensorglass.compiler.arith.bounds import Bounds
from tensorglass.compiler.arith.expr import Apply, Cast, Expr, Load, Ramp, as_expr, cast
from tensorglass.compiler.arith.polynomial import Polynomial, polynomial_of
from tensorglass.compiler.arith.walk import summands
from tensorglass.compiler.codegen.llvm.writer import FunctionWriter, Operand, vector_of
from tensorglass.compiler.ir.accesses import flat_index
from tensorglass.runtime.core.processor import Processor

# By the lanes of the result: the feature that it takes, and the intrinsic.
_PMADDWD = {
    4: ("sse2", "llvm.x86.sse2.pmadd.wd"),
    8: ("avx2", "llvm.x86.avx2.pmadd.wd"),
    16: ("avx512bw", "llvm.x86.avx512.pmaddw.d.512"),
}


@dataclass(frozen=True)
class DotProduct:
    shared: Load  # the one bundle that every lane multiplies by
    own: Load  # a bundle for each lane

    @property
    def factors(self) -> list[Expr]:
        """The two loads, with the dtypes that the instruction takes."""
        is_pair = self.shared.lanes == 2
        return [cast(each, "i16") if is_pair else each for each in (self.shared, self.own)]

    def is_in_range(self, bounds: Bounds) -> bool:
        """Whether even the bundles of inactive lanes can be read, as in a padded panel."""
        position = polynomial_of(flat_index(self.own))
        return bounds.is_below(position, polynomial_of(as_expr(self.own.buffer.size)))


def find_dot_product(expr: Expr, processor: Processor) -> DotProduct | None:
    if expr.dtype != "i32" or expr.lanes not in _PMADDWD:
        return None
    if _PMADDWD[expr.lanes][0] not in processor.enabled_features:
        return None
    lefts, rights = [], []
    for term in summands(expr):
        match term:
            case Apply("mul", (Cast(Load() as left), Cast(Load() as right))):
                lefts.append(left)
                rights.append(right)
            case _:
                return None
    dtypes = (lefts[0].dtype, rights[0].dtype)
    is_pair = len(lefts) == 2 and {*dtypes} <= {"i8", "u8", "i16"}
    is_four_bytes = len(lefts) == 4 and dtypes == ("u8", "i8") and _has_vnni(processor, expr.lanes)
    if not is_pair and not is_four_bytes:
        return None
    shared, own = _as_one_load(lefts, 1), _as_one_load(rights, expr.lanes)
    return DotProduct(shared, own) if shared is not None and own is not None else None


def _has_vnni(processor: Processor, lanes: int) -> bool:
    return lanes * 4 <= processor.vnni_bytes


def _as_one_load(loads: Sequence[Load], lanes: int) -> Load | None:
    """The run of elements that some loads cover, if they take turns at it."""
    first = loads[0]
    start = polynomial_of(flat_index(first))
    for turn, load in enumerate(loads):
        if load.buffer != first.buffer or polynomial_of(flat_index(load)) != start + turn:
            return None
    if lanes > 1:
        start -= Polynomial.atom(Ramp(lanes)) * len(loads)
    if start.to_expr().lanes > 1 or start.to_expr().reads_memory or first.lanes != lanes:
        return None
    return Load(first.buffer, (start.to_expr() + Ramp(len(loads) * lanes),))


def add_dot_product(out: FunctionWriter, sums: Operand, shared: Operand, own: Operand) -> Operand:
    """The shared bundle is repeated as one i32."""
    lanes = sums.lanes
    repeated = out.broadcast(_reinterpret(out, shared, "i32", 1), lanes)
    if _has_vnni(out.module.processor, lanes):
        name = "vpdpwssd" if shared.lanes == 2 else "vpdpbusd"
        args = [sums, repeated, _reinterpret(out, own, "i32", lanes)]
        return out.call(f"llvm.x86.avx512.{name}.{32 * lanes}", args, "i32", lanes)
    args = [_reinterpret(out, repeated, "i16", own.lanes), own]
    return out.binary("add", sums, out.call(_PMADDWD[lanes][1], args, "i32", lanes))


def _reinterpret(out: FunctionWriter, value: Operand, element: str, lanes: int) -> Operand:
    return out.compute(f"bitcast {value} to {vector_of(element, lanes)}", element, lanes)
