"""Recognising the nests that a warp runs as one instruction. docs/gpu.md shows them."""

from dataclasses import dataclass

from tensorglass.compiler.arith.bounds import Bounds
from tensorglass.compiler.arith.buffer import Buffer
from tensorglass.compiler.arith.expr import Apply, Cast, Const, Expr, Load, Var
from tensorglass.compiler.arith.polynomial import Polynomial, polynomial_of
from tensorglass.compiler.arith.simplifier import simplify
from tensorglass.compiler.arith.walk import substitute
from tensorglass.compiler.diagnostics.errors import DiagnosticError
from tensorglass.compiler.ir.accesses import Place, flat_index, reduction_of
from tensorglass.compiler.ir.gpu import SHARED
from tensorglass.compiler.ir.loops import Body, For, Store
from tensorglass.runtime.core.dtypes import HALVES
from tensorglass.runtime.executable.gpu import WARP_SIZE

MMA_ROWS, MMA_COLUMNS, MMA_DEPTH = 16, 8, 16
HALVES_IN_ROW = 8  # `ldmatrix` reads rows of 16 aligned bytes


class WarpInstructionError(DiagnosticError):
    """A nest is not what its instruction computes."""


@dataclass(frozen=True)
class WarpReduction:
    target: Load
    op: str
    value: Expr


@dataclass(frozen=True)
class Window:
    """A matrix in a shared buffer. One of its two strides is 1."""

    buffer: Buffer
    start: Polynomial
    across: int  # the stride of the rows of `a`, or of the columns of `b`
    along: int  # the stride of k


@dataclass(frozen=True)
class Mma:
    sums: tuple[Load, ...]  # a lane's four, in the order of the instruction's registers
    a: Window
    b: Window


def match_warp_reduction(loop: For) -> WarpReduction:
    match loop:
        case For(lane, Const(count), (Store(target) as store,)) if count == WARP_SIZE:
            update = reduction_of(store)
            if update and lane not in target.variables and target.lanes == 1:
                return WarpReduction(target, *update)
    raise _mismatch(loop, f"it is not {WARP_SIZE} iterations of `t = t + ...` on one element")


def match_mma(loop: For, bounds: Bounds) -> Mma:
    nest: list[For] = []
    body: Body = (loop,)
    while len(body) == 1 and isinstance(inner := body[0], For):
        nest.append(inner)
        body = inner.body
    extents = [each.extent.value if isinstance(each.extent, Const) else 0 for each in nest]
    if extents != [WARP_SIZE, 2, 2, MMA_DEPTH]:
        raise _mismatch(loop, f"its loops are not of {WARP_SIZE}, 2, 2 and {MMA_DEPTH} iterations")
    lane, half, pair, k = counters = [each.var for each in nest]
    match body, reduction_of(body[0]) if body else None:
        case (Store(target),), ("add", Apply("mul", (Cast(Load() as x), Cast(Load() as y)))):
            a, b = (x, y) if half in x.variables else (y, x)
        case _:
            raise _mismatch(loop, "its body is not `c = c + f32(a) * f32(b)`")
    if target.dtype != "f32" or a.dtype != b.dtype or a.dtype not in HALVES:
        raise _mismatch(loop, "it does not add products of two f16 or two bf16 into an f32")
    inside = Place(tuple(nest)).bounds(bounds)
    places = [{half: row, pair: column} for row in (0, 1) for column in (0, 1)]
    position = flat_index(target)
    indices = [simplify(substitute(position, each), inside) for each in places]
    if k in target.variables or len(set(indices)) < len(places):
        raise _mismatch(loop, f"`{target}` is not four sums for each lane")
    rows = _window(loop, a, half * 8 + lane // 4, k, counters, inside)
    columns = _window(loop, b, lane % 4 * 2 + pair, k, counters, inside)
    if rows.along != 1:
        raise _mismatch(loop, f"`{a}` does not run along {k}")
    return Mma(tuple(Load(target.buffer, (index,)) for index in indices), rows, columns)


def _window(
    loop: For, element: Load, across: Expr, k: Var, counters: list[Var], bounds: Bounds
) -> Window:
    position = polynomial_of(simplify(flat_index(element), bounds))
    moving, start = position.partition(lambda term: any(a.variables & {*counters} for a in term))
    wanted = polynomial_of(across)
    unit = next(term for term, scale in wanted.terms.items() if scale == 1)
    stride, along = moving.terms.get(unit, 0), moving.terms.get((k,), 0)
    if moving != wanted * stride + Polynomial.atom(k) * along or element.lanes > 1:
        raise _mismatch(loop, f"`{element}` is not a matrix indexed by `{across}` and {k}")
    pitches = (*start.terms.values(), stride if along == 1 else along)
    is_aligned = 1 in (stride, along) and not any(each % HALVES_IN_ROW for each in pitches)
    is_fixed = not any(atom.reads_memory for atom in start.atoms)
    if element.buffer.scope != SHARED or not is_aligned or not is_fixed:
        raise _mismatch(loop, f"`{element}` is not in shared memory, in rows of 16 aligned bytes")
    return Window(element.buffer, start, stride, along)


def _mismatch(loop: For, why: str) -> WarpInstructionError:
    return WarpInstructionError(
        f"The loop {loop.var} cannot be the instruction {loop.instruction}: {why}.",
        loop.origins[0] if loop.origins else None,
        "Write the nest as the manual's page on GPUs shows it, or make it a thread_x loop.",
    )
