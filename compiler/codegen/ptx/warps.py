"""The instructions that the 32 lanes of a warp run together: shuffles, and the tensor cores."""

from tensorglass.compiler.arith.expr import Expr, Load, Var
from tensorglass.compiler.arith.simplifier import simplify
from tensorglass.compiler.codegen.llvm.arithmetic import convert, like, operate
from tensorglass.compiler.codegen.llvm.writer import FunctionWriter, Operand, literal
from tensorglass.compiler.codegen.ptx.expressions import ThreadScope
from tensorglass.compiler.ir.warp_instructions import Mma, WarpReduction, Window
from tensorglass.runtime.core.dtypes import HALVES, is_float, size_in_bytes
from tensorglass.runtime.executable.gpu import WARP_SIZE

Fragments = dict[Load, list[Operand]]  # the registers that `ldmatrix` filled, by their address


def reduce_in_warp(scope: ThreadScope, lane: Var, reduction: WarpReduction) -> None:
    """In each of five rounds, a lane combines its value with that of a lane half as far away."""
    out, dtype = scope.out, reduction.target.dtype
    working = "f32" if dtype in HALVES else dtype
    total = convert(out, scope.value(reduction.value), dtype, working)
    for distance in (16, 8, 4, 2, 1):
        other = _exchanged(out, total, working, distance)
        total = operate(out, reduction.op, working, [total, other])
    number = scope.value(lane)
    with out.only_if(out.binary("icmp eq", number, like(0, number)), "first_lane"):
        first = scope.nested()
        old = convert(out, first.value(reduction.target), dtype, working)
        total = operate(out, reduction.op, working, [old, total])
        first.store_operand(reduction.target, convert(out, total, working, dtype))


def _exchanged(out: FunctionWriter, value: Operand, dtype: str, distance: int) -> Operand:
    """The value of lane `lane ^ distance`. A shuffle moves 32 bits."""

    def shuffled(word: Operand) -> Operand:
        everyone, step, last = (literal(each, "i32") for each in (-1, distance, WARP_SIZE - 1))
        return out.call("llvm.nvvm.shfl.sync.bfly.i32", [everyone, word, step, last], "i32")

    if size_in_bytes(dtype) < 4:
        return out.convert("trunc", shuffled(out.convert("zext", value, "i32")), value.element)
    if size_in_bytes(dtype) == 4:
        return out.convert("bitcast", shuffled(out.convert("bitcast", value, "i32")), value.element)
    bits = out.convert("bitcast", value, "i64")
    low, high = (
        out.convert("zext", shuffled(out.convert("trunc", part, "i32")), "i64")
        for part in (bits, out.binary("lshr", bits, like(32, bits)))
    )
    bits = out.binary("or", low, out.binary("shl", high, like(32, bits)))
    return out.convert("bitcast", bits, "double") if is_float(dtype) else bits


def multiply_tiles(scope: ThreadScope, lane: Var, mma: Mma, loaded: Fragments) -> None:
    """`mma.sync` takes its operands in 8x8 pieces, of which each lane holds two neighbours.

    `ldmatrix` deals the pieces out in just that way. Lanes 0 to 7 give it the addresses of the rows
    of the first piece, lanes 8 to 15 those of the second, and so on.
    """
    out = scope.out
    # The pieces of `a` go down first, and then along k. Those of `b` go along k.
    a = _fragment(scope, mma.a, lane % 16, lane // 16 * 8, 4, loaded)
    if mma.b.along == 1:
        b = _fragment(scope, mma.b, lane % 8, lane // 8 % 2 * 8, 2, loaded)
    else:
        b = _fragment(scope, mma.b, lane * 0, lane % 16, 2, loaded)
    name, factors = "llvm.nvvm.mma.m16n8k16.row.col.bf16", [*a, *b]
    if mma.a.buffer.dtype == "f16":
        name = "llvm.nvvm.mma.m16n8k16.row.col.f32.f32"
        factors = [out.compute(f"bitcast {each} to <2 x half>", "half", 2) for each in factors]
    sums = _call_for_several(out, name, [*factors, *map(scope.value, mma.sums)], "float", 4)
    for element, total in zip(mma.sums, sums, strict=True):
        scope.store_operand(element, total)


def _fragment(
    scope: ThreadScope, window: Window, across: Expr, k: Expr, pieces: int, loaded: Fragments
) -> list[Operand]:
    position = window.start.to_expr() + across * window.across + k * window.along
    row = Load(window.buffer, (simplify(position, scope.bounds),))
    if row not in loaded or len(loaded[row]) != pieces:
        turned = "" if window.along == 1 else ".trans"
        name = f"llvm.nvvm.ldmatrix.sync.aligned.m8n8.x{pieces}{turned}.b16.p3"
        address = scope.out.convert("addrspacecast", scope.address(row), "ptr addrspace(3)")
        loaded[row] = _call_for_several(scope.out, name, [address], "i32", pieces)
    return loaded[row]


def _call_for_several(
    out: FunctionWriter, name: str, args: list[Operand], element: str, count: int
) -> list[Operand]:
    results = out.call(name, args, f"{{ {', '.join([element] * count)} }}")
    return [out.compute(f"extractvalue {results}, {at}", element) for at in range(count)]
