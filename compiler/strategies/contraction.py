"""The register tile: the schedule of matrix products and convolutions.

Both compute `acc[row, column] += a[row, k] * b[k, column]`; for a convolution the rows are
pixels, and k runs over the window and the input channels. Done one element at a time, each
multiply-add needs two loads. A tile of 6 rows by 4 vectors keeps 24 sums in registers, and each
step of k loads only 6 numbers and 4 vectors for its 24 multiply-adds:

    for tile in parallel(...):
        acc = alloc(f32[6, 4, 16])
        ...                                    # clear it
        for k in range(...):
            for row in unrolled(6):
                for vector in unrolled(4):
                    for lane in vectorized(16):
                        acc[row, vector, lane] += a[...] * b[...]
        ...                                    # apply the epilogue, and store
"""

from dataclasses import dataclass
from itertools import dropwhile, takewhile
from math import ceil

from tensorglass.compiler.arith.dims import Dim, as_dim, product
from tensorglass.compiler.arith.expr import Apply, Const, Expr, Load, Var
from tensorglass.compiler.arith.walk import subexpressions
from tensorglass.compiler.ir.accesses import Access, accesses, reduction_of
from tensorglass.compiler.ir.loops import For, walk
from tensorglass.compiler.schedule.schedule import Schedule
from tensorglass.compiler.strategies import nest
from tensorglass.compiler.target import Target
from tensorglass.runtime.core.dtypes import size_in_bytes

_MOST_ROWS = 12  # each row needs an address, and general registers run out too
_SUMS_IN_FLIGHT = 8  # two multiply-add units, each four cycles deep


@dataclass(frozen=True)
class Contraction:
    """The loops of a sum of products, sorted by which operand they move."""

    batch: list[For]
    rows: list[For]  # these leave `wide` where it is, so a tile can reuse it
    column: For
    reduced: list[For]
    wide: Access  # the operand that moves along the columns, and is loaded as vectors


def split_off_groups(schedule: Schedule, column: For) -> Schedule:
    """In a grouped convolution the input moves only with `column // size`. Within one group it
    stands still, so each group is an ordinary contraction."""
    for node in subexpressions(*(access.element for access in accesses(schedule.kernel.body))):
        match node:
            case Apply("floordiv", (column.var, Const(size))) if size > 1:
                return nest.split(schedule, column.var.name, size, "group", "member")[0]
    return schedule


def find_contraction(schedule: Schedule) -> Contraction | None:
    """Recognise a kernel whose one reduction has already moved into its innermost loop."""
    updates = nest.updates(schedule)
    if len(updates) != 1 or nest.stage_names(schedule):
        return None
    [store] = [a for a in accesses(schedule.kernel.body) if a.buffer in schedule.kernel.outputs]
    spatial = list(store.place.loops)
    reduced = list(updates[0].place.loops[len(spatial) :])
    match [reduction_of(stmt) for stmt in walk(reduced[-1].body)] if reduced else None:
        case [("add", Apply("mul", factors))] if spatial:
            moving = [factor for factor in factors if spatial[-1].var in factor.variables]
        case _:
            return None
    if len(moving) != 1 or not _is_plain_load(moving[0]):
        return None
    wide = next(each for each in accesses(schedule.kernel.body) if each.element is moving[0])

    def moves_wide(loop: For) -> bool:
        return loop.var in wide.element.variables

    *outer, column = spatial
    rows = list(takewhile(lambda loop: not moves_wide(loop), dropwhile(moves_wide, outer[::-1])))
    if not rows and nest.is_contiguous(wide, reduced[-1].var):
        return None  # a matrix times a vector: better to put the lanes along k
    batch = [loop for loop in outer if loop not in rows]
    return Contraction(batch, rows[::-1], column, reduced, wide)


def _is_plain_load(expr: Expr) -> bool:
    return isinstance(expr, Load) and not any(index.reads_memory for index in expr.indices)


def tile_columns(target: Target, dtype: str, columns: Dim) -> int:
    """The width of a tile. Weights are packed in panels of this same width."""
    vectors = target.vector_registers // 8
    if isinstance(columns, int):
        vectors = max(1, min(vectors, ceil(columns / target.lanes(dtype))))
    return vectors * target.lanes(dtype)


def tile_rows(target: Target, vectors: int, rows: Dim) -> int:
    """The tallest tile that fits the registers, unless a shorter one wastes less at the edge."""
    spare = vectors + 1  # one step's vectors of b, and one element of a
    most = min((target.vector_registers - spare) // vectors, _MOST_ROWS)
    if not isinstance(rows, int):
        return most

    def cost(height: int) -> float:
        whole, rest = divmod(rows, height)
        heights = [(whole, height), (rest > 0, rest)]
        # Each tile also reads all of its panel once, which is worth about half a multiply-add.
        return sum(count * (max(h * vectors, _SUMS_IN_FLIGHT) + 0.5) for count, h in heights)

    return min(range(max(1, min(most, rows)), 0, -1), key=cost)


def schedule_contraction(schedule: Schedule, found: Contraction, target: Target) -> Schedule:
    dtype = found.wide.element.dtype
    lanes = target.lanes(dtype)
    width = tile_columns(target, dtype, as_dim(found.column.extent))
    while lanes > nest.FEWEST_LANES and nest.trips(found.column) <= lanes // 2:
        width = lanes = lanes // 2  # a shorter vector wastes fewer lanes
    height = tile_rows(target, width // lanes, product(as_dim(row.extent) for row in found.rows))

    tile = f"{height} by {width // lanes} vectors of {lanes} lanes"
    registers = f"{height * width // lanes} of the {target.vector_registers} registers"
    what = (
        f"puts its {found.column.extent} columns on the lanes: a tile of {tile} fills {registers}."
    )
    nest.explain(schedule.kernel, "vectorisation", True, what)

    column = found.column.var.name
    schedule, panel, column = nest.split(schedule, column, width, "panel", "column")
    schedule, vector, lane = nest.split(schedule, column, lanes, "vector", "lane")
    tiles, unrolled = [panel], [vector]
    if found.rows:
        schedule, row = nest.fuse(schedule, nest.names_of(found.rows), "rows")
        schedule, strip, row = nest.split(schedule, row, height, "strip", "row")
        tiles, unrolled = [panel, strip], [row, vector]

    # If the lanes of `wide` are scattered, gather each panel once and reuse it for every strip.
    packs = bool(found.rows) and not _lanes_are_contiguous(schedule, found, lane)
    # The inner tile loop reuses its outer one's data. Weights that fit the cache need no help.
    wide_bytes = nest.trips(found.column, *found.reduced) * size_in_bytes(dtype)
    if wide_bytes <= target.l2_bytes // 2 and not packs:
        tiles.reverse()
    batch, reduced = nest.names_of(found.batch), nest.names_of(found.reduced)
    schedule = schedule.reorder(*batch, *tiles, *reduced, *unrolled, lane)
    if packs:
        read = _wide_reads(schedule, found).index(_wide_read(schedule, found, lane))
        schedule = schedule.cache_read(found.wide.buffer.name, panel, read=read)
        tiles = [panel]

    if nest.trips(found.reduced[-1]) <= 4:  # such as the three colours of an image
        unrolled.append(reduced[-1])
    schedule = nest.parallelize(schedule, batch + tiles).vectorize(lane)
    for loop in reversed(unrolled):
        schedule = schedule.unroll(loop)
    return schedule


def _wide_reads(schedule: Schedule, found: Contraction) -> list[Access]:
    return [each for each in accesses(schedule.kernel.body) if each.buffer == found.wide.buffer]


def _wide_read(schedule: Schedule, found: Contraction, lane: str) -> Access:
    """The load of `wide` as it is now. The other operand may read the same buffer."""
    reads = _wide_reads(schedule, found)
    return next((each for each in reads if Var(lane) in each.element.variables), reads[0])


def _lanes_are_contiguous(schedule: Schedule, found: Contraction, lane: str) -> bool:
    return nest.is_contiguous(_wide_read(schedule, found, lane), Var(lane))
