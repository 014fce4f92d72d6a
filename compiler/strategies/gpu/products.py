"""Any sum of products as a matrix product, cut into one tile of results for each block.

The loops that move only the first factor are fused into the rows, those that move only the second
into the columns, and the reduction's into the depth. For a convolution, the rows are the pixels
and the depth runs over the window and the channels. No such matrix is ever stored, but a tile at a
time. The loops that move both factors, such as attention's heads, are the batch.
"""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from itertools import takewhile
from math import ceil, inf

from tensorglass.compiler.arith.expr import Apply, Expr
from tensorglass.compiler.arith.walk import loads, uncast
from tensorglass.compiler.ir.accesses import Access, reduction_of
from tensorglass.compiler.ir.loops import For
from tensorglass.compiler.schedule.cooperating import loads_for_each_thread
from tensorglass.compiler.schedule.schedule import Schedule
from tensorglass.compiler.strategies import nest
from tensorglass.compiler.strategies.contraction import split_at_quotient
from tensorglass.compiler.strategies.knobs import AUTO, Knobs
from tensorglass.compiler.target.gpus import Gpu

_SYMBOLIC_SIZE = 1024  # what the choice of a tile takes an unknown size for
_SMALLEST_SIDE = 8  # under this, a tile would be mostly zeros
_MOST_WASTE = 1.35
_SHALLOWEST_TILE = 16
_MOST_LOADS_AHEAD = 16
_DEPTHS = (8, 16, 32, 64, 128)  # that a tuner may try
_LONG_SUM = 1024
_SHORTEST_PART = 256


@dataclass(frozen=True)
class Product:
    batch: list[For]
    rows: list[For]
    columns: list[For]
    reduced: list[For]
    factor_dtypes: set[str]
    is_transposed: bool  # the second factor lies in memory along the depth, not the columns


@dataclass(frozen=True)
class Tile:
    """What a block computes, and what one of its threads or warps does."""

    rows: int
    columns: int
    depth: int
    own_rows: int
    own_columns: int


@dataclass(frozen=True)
class TileLoops:
    step: str  # over the depth, a tile at a time
    row: str
    column: str
    k: str


def find_product(schedule: Schedule) -> tuple[Schedule, Product] | None:
    """Recognise a kernel whose one reduction has already moved into its innermost loop."""
    if product := _as_product(schedule):
        return schedule, product
    last = nest.first_nest(schedule)[-1]
    grouped = split_at_quotient(schedule, last, "group", "member")
    product = _as_product(grouped) if grouped is not schedule else None
    return (grouped, product) if product else None


def _as_product(schedule: Schedule) -> Product | None:
    updates, spatial = nest.updates(schedule), nest.first_nest(schedule)
    if len(updates) != 1 or updates[0].place.conditions or nest.stage_names(schedule):
        return None
    reduced = list(updates[0].place.loops[len(spatial) :])
    match [reduction_of(stmt) for stmt in reduced[-1].body] if reduced else None:
        case [("add", Apply("mul", (x, y)))] if x.reads_memory and y.reads_memory:
            first, second = (y, x) if spatial[-1].var in x.variables else (x, y)
        case _:
            return None

    def moves_only(factor: Expr, other: Expr, loop: For) -> bool:
        return loop.var in factor.variables - other.variables

    columns = list(takewhile(lambda loop: moves_only(second, first, loop), spatial[::-1]))[::-1]
    rows = [loop for loop in spatial if moves_only(first, second, loop)]
    if min(nest.trips(*rows), nest.trips(*columns)) < _SMALLEST_SIDE or not nest.trips(*reduced):
        return None
    batch = [loop for loop in spatial if loop not in rows + columns]
    source = Access(loads(second)[-1], False, updates[0].place)
    is_transposed = nest.is_contiguous(source, reduced[-1].var)
    dtypes = {uncast(factor).dtype for factor in (first, second)}
    return Product(batch, rows, columns, reduced, dtypes, is_transposed)


def size_of(loops: Sequence[For]) -> int:
    known = int(nest.trips(*(loop for loop in loops if nest.trips(loop) < inf)))
    return max(known, _SYMBOLIC_SIZE) if nest.trips(*loops) == inf else known


def count_blocks(product: Product, tile: Tile) -> int:
    down, across = size_of(product.rows) / tile.rows, size_of(product.columns) / tile.columns
    batch = size_of([loop for loop in product.batch if nest.trips(loop) < inf])
    return batch * ceil(down) * ceil(across)


def choose_tile(product: Product, largest_first: Sequence[Tile], gpu: Gpu, knobs: Knobs) -> Tile:
    """A larger tile loads less for each product. But every multiprocessor needs a block."""

    def work(tile: Tile) -> int:
        return count_blocks(product, tile) * tile.rows * tile.columns

    snug = [t for t in largest_first if work(t) <= _MOST_WASTE * min(map(work, largest_first))]
    enough = (tile for tile in snug if count_blocks(product, tile) >= gpu.multiprocessors)
    tile = next(enough, min(snug, key=lambda each: each.rows * each.columns))
    tile = Tile(*knobs.define_knob("tile", map(astuple, [tile, *largest_first])))
    depths = [each for each in _DEPTHS if each >= min(t.depth for t in largest_first) // 2]
    if (chosen := knobs.define_knob("depth", [AUTO, *depths])) != AUTO:
        return replace(tile, depth=chosen)
    depth = size_of(product.reduced)
    while tile.depth > _SHALLOWEST_TILE and -depth % tile.depth > depth // 8:  # too many zeros
        tile = replace(tile, depth=tile.depth // 2)
    return tile


def cut_into_tiles(
    schedule: Schedule, product: Product, tile: Tile, gpu: Gpu, knobs: Knobs
) -> tuple[Schedule, TileLoops]:
    """Bind the blocks. Each steps through the depth, with the loops of a tile inside."""
    blocks = count_blocks(product, tile)
    batch, rows, columns = map(nest.names_of, (product.batch, product.rows, product.columns))
    if batch:
        schedule = schedule.reorder(*batch, *rows, *columns)
    schedule, m = nest.fuse(schedule, rows, "m")
    schedule, n = nest.fuse(schedule, columns, "n")
    schedule, k = nest.fuse(schedule, nest.names_of(product.reduced), "k")
    is_static = nest.trips(*product.batch, *product.rows, *product.columns, *product.reduced) < inf
    if is_static and (size := _part_of_sum(size_of(product.reduced), blocks, tile, gpu, knobs)):
        schedule = schedule.split_sum(k, size)
        batch = [nest.first_nest(schedule)[0].var.name, *batch]
        what = f"has only {blocks} tiles, so each block takes {size} steps of a tile's sum."
        nest.explain(schedule.kernel, "threads", True, what)
    schedule, down, row = nest.split(schedule, m, tile.rows, "down", "row")
    schedule, across, column = nest.split(schedule, n, tile.columns, "across", "column")
    schedule, step, k = nest.split(schedule, k, tile.depth, "step", "k_inner")
    schedule = schedule.reorder(down, across, step, row, column, k)
    schedule, block = nest.fuse(schedule, [*batch, down, across], "tile")
    return schedule.bind(block, "block_x"), TileLoops(step, row, column, k)


def load_tiles(schedule: Schedule, tiles: Sequence[str], threads: tuple[int, int]) -> Schedule:
    """Read a step ahead, unless the rows are so ill aligned that it takes too many registers."""
    for name in tiles:
        is_cheap = loads_for_each_thread(schedule.kernel, name, threads) <= _MOST_LOADS_AHEAD
        schedule = schedule.load_together(name, threads, ahead=is_cheap)
    return schedule


def _part_of_sum(depth: int, blocks: int, tile: Tile, gpu: Gpu, knobs: Knobs) -> int | None:
    """With few tiles and a long sum, several blocks share a tile. That costs a second launch."""
    steps, counts = ceil(depth / tile.depth), (n for n in (2, 4, 8) if depth >= n * _DEPTHS[-1])
    if (chosen := knobs.define_knob("parts", [AUTO, 1, *counts])) != AUTO:
        return None if chosen == 1 else int(ceil(steps / chosen) * tile.depth)
    if blocks >= gpu.multiprocessors or depth < _LONG_SUM:
        return None
    most = min(ceil(3 * gpu.multiprocessors / blocks), depth // _SHORTEST_PART)
    parts = max((count for count in range(2, most + 1) if steps % count == 0), default=most)
    return ceil(steps / parts) * tile.depth
