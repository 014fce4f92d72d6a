"""The register tile: the schedule of matrix products and convolutions.

Done one element at a time, each multiply-add needs two loads. A tile of 6 rows by 4 vectors keeps
24 sums in registers, and a step of k loads only 6 numbers and 4 vectors for 24 multiply-adds:

    for tile in parallel(...):
        acc = alloc(f32[6, 4, 16])
        ...                                    # clear it
        for k in range(...):
            for row in unrolled(6):
                for vector in unrolled(4):
                    for lane in vectorized(16):
                        acc[row, vector, lane] += a[...] * b[...]
        ...                                    # apply the epilogue, and store

Each rule of thumb here gives the first value of a knob. A tuner tries the others.
"""

from contextlib import suppress
from math import ceil, inf

from tensorglass.compiler.arith.dims import Dim, as_dim, product
from tensorglass.compiler.arith.expr import Var
from tensorglass.compiler.arith.polynomial import Polynomial
from tensorglass.compiler.ir.accesses import accesses, stride_along
from tensorglass.compiler.schedule.lookup import ScheduleError, unused_names
from tensorglass.compiler.schedule.schedule import Schedule
from tensorglass.compiler.strategies import nest
from tensorglass.compiler.strategies.contraction import Contraction
from tensorglass.compiler.strategies.knobs import AUTO, Knobs
from tensorglass.compiler.target import Target
from tensorglass.runtime.core.dtypes import size_in_bytes

_MOST_ROWS = 8  # each row needs an address, and general registers run out too
_STEPS_AT_ONCE = 4
_STREAMS = 2
_FEW_ROWS = 64
_SHORT_SUM = 128
_SUMS_IN_FLIGHT = 8  # two multiply-add units, each four cycles deep

# What a tuner may try.
_HEIGHTS = (2, 3, 4, 5, 6, 7, 8, 12, 14)
_BLOCKS = (2, 4, 8, 16, 32)
_PARTS = (2, 3, 4, 8)
_STEPS = (1, 2, 4, 8, 16)
_SMALL_WINDOW = 49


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


def choose_vectors(knobs: Knobs, usual: int, target: Target) -> int:
    """How many vectors wide a tile is."""
    return knobs.define_knob("vectors", [usual, *range(1, target.vector_registers // 8 + 3)])


def _tile_shape(found: Contraction, target: Target, knobs: Knobs) -> tuple[int, int, int]:
    """Rows, vectors and lanes."""
    dtype, columns = found.wide.element.dtype, nest.trips(found.column)
    lanes = target.lanes(dtype)
    vectors = tile_columns(target, dtype, as_dim(found.column.extent)) // lanes
    if found.is_depthwise:
        vectors = 1  # the registers are needed for the window
    elif not found.rows and not _is_in_panels(found, vectors * lanes):
        # With no rows to share a load, spend the registers on longer runs of each row of `wide`.
        while vectors * lanes < columns and vectors * 2 <= target.vector_registers // 2:
            vectors *= 2
    if _is_in_panels(found, vectors * lanes):
        vectors = knobs.define_knob("vectors", [vectors])  # unless the weights can be packed again
    else:
        vectors = choose_vectors(knobs, vectors, target)
    while lanes > nest.FEWEST_LANES and columns <= lanes // 2:
        lanes //= 2  # a shorter vector wastes fewer lanes
    rows = product(as_dim(row.extent) for row in found.rows)
    heights = (each for each in _HEIGHTS if each <= nest.trips(*found.rows))
    height: int = knobs.define_knob("rows", [AUTO, *heights])
    if height == AUTO:
        return tile_rows(target, vectors, rows), vectors, lanes
    if height * vectors + 2 > target.vector_registers:
        knobs.reject(f"A tile of {height} by {vectors} vectors does not fit the registers.")
        knobs.require_accepted()
    return height, vectors, lanes


def schedule_contraction(
    schedule: Schedule, found: Contraction, target: Target, knobs: Knobs
) -> Schedule:
    height, vectors, lanes = _tile_shape(found, target, knobs)
    width, wide = vectors * lanes, found.wide.buffer
    tile = f"a tile of {height} by {vectors} vectors of {lanes} lanes"
    registers = f"{height * vectors} of the {target.vector_registers} registers"
    what = f"puts its {found.column.extent} columns on the lanes: {tile} fills {registers}."
    nest.explain(schedule.kernel, "vectorisation", True, what)

    column = found.column.var.name
    schedule, panel, column = nest.split(schedule, column, width, "panel", "column")
    schedule, vector, lane = nest.split(schedule, column, lanes, "vector", "lane")
    tiles, unrolled = [panel], [vector]
    if found.rows:
        schedule, row = nest.fuse(schedule, nest.names_of(found.rows), "rows")
        schedule, strip, row = nest.split(schedule, row, height, "strip", "row")
        tiles, unrolled = [panel, strip], [row, vector]

    # The other operand may read the same buffer, so find this load by its lanes.
    reads = [each for each in accesses(schedule.kernel.body) if each.buffer == wide]
    read = next((n for n, each in enumerate(reads) if Var(lane) in each.element.variables), 0)
    is_dense = stride_along(reads[read], Var(lane)) == Polynomial.constant(found.per_lane)
    packs = bool(found.rows) and lanes > 1 and not is_dense
    usual_order = "panels" if packs or _keeps_one_panel(found, width, target) else "strips"
    orders = ["panels", "strips", "copied panels"] if found.rows and not packs else []
    order = knobs.define_knob("order", [usual_order, *orders])
    packs = packs or order == "copied panels"
    if order == "strips":
        tiles.reverse()
    is_panel_outside = tiles[0] == panel
    most_tiles = max(nest.trips(*found.rows) / _MOST_ROWS, nest.trips(found.column) / 2 / lanes)
    if block := knobs.define_knob(
        "block", [0, *(n for n in _BLOCKS if found.rows and n < most_tiles)]
    ):
        # The outer loop sweeps over this many of the inner one's tiles, which stay in the cache.
        schedule, blocks, tiles[1] = nest.split(schedule, tiles[1], block, "block", "within")
        panel, strip = tiles if is_panel_outside else reversed(tiles)
        tiles.insert(0, blocks)
    batch, reduced = nest.names_of(found.batch), nest.names_of(found.reduced)
    all_bytes = wide.size * size_in_bytes(wide.dtype)
    all_fit = isinstance(all_bytes, int) and all_bytes <= target.l2_bytes // 2
    if found.is_grouped and all_fit and not is_panel_outside:
        # The groups of a pixel share cache lines, so do them all before the next strip.
        tiles.insert(1, batch.pop())

    usual_sum = "streams" if _waits_for_memory(found, height, width, target) else "whole"
    sum_order = knobs.define_knob("sum", [usual_sum, "whole", *_cuts_of_sum(found)])
    shared, depth, at_once = tiles, nest.trips(found.reduced[-1]), _STEPS_AT_ONCE
    if sum_order.endswith("blocks"):
        length = int(nest.trips(found.reduced[0])) // int(sum_order.split()[0])
        schedule, part, reduced[0] = nest.split(schedule, reduced[0], length, "part", "along")
        shared = tiles[:-1]
        schedule = schedule.reorder(*batch, *shared, part, tiles[-1], *unrolled, lane)
        schedule, once = _with_sums_of_its_own(schedule, reduced[0])
        schedule = schedule.reorder(once, *reduced, *unrolled, lane).unroll(once)
    else:
        schedule = schedule.reorder(*batch, *tiles, *reduced, *unrolled, lane)
    if sum_order == "streams":
        half = int(nest.trips(found.reduced[0])) // _STREAMS
        schedule, stream, reduced[0] = nest.split(schedule, reduced[0], half, "stream", "along")
        schedule = schedule.reorder(*reduced, stream)
        unrolled.insert(0, stream)
        at_once //= _STREAMS

    # One row of a window, whose loads the tile's rows then share, or the colours of an image.
    is_short = depth <= (_MOST_ROWS if found.is_depthwise else _STEPS_AT_ONCE)
    # The loop's own instructions, and the prefetch, compete with the multiply-adds.
    # Not so for bundles: LLVM would regroup their integer sums, and run out of registers.
    has_steps = found.rows and not packs and depth % _STEPS_AT_ONCE == 0 and found.per_lane == 1
    counts = [int(min(each, depth)) for each in _STEPS]
    if is_short:
        is_small = nest.trips(*found.reduced) <= _SMALL_WINDOW
        loops = knobs.define_knob("unrolled_loops", [1, 0, *[len(reduced)] * is_small])
        unrolled += reduced[len(reduced) - loops :]
    elif (steps := knobs.define_knob("steps", [at_once if has_steps else 1, *counts])) > 1:
        schedule, reduced[-1], step = nest.split(schedule, reduced[-1], steps, "ks", "step")
        unrolled.insert(0, step)

    streams_panels = found.rows and is_panel_outside and _is_in_panels(found, width) and not packs
    fetches = ["nothing", "panel", "strip", "both"] if found.rows else []
    fetched = knobs.define_knob("prefetch", ["panel" if streams_panels else "nothing", *fetches])
    if packs:  # the lanes of `wide` are scattered: gather each panel once, for all its strips
        schedule = schedule.cache_read(wide.name, panel, read=read)
        shared = tiles[: tiles.index(panel) + 1]
    elif fetched in ("panel", "both"):
        schedule = _prefetch(schedule, wide.name, panel, reduced[-1])
    if fetched in ("strip", "both"):
        for narrow in _narrow_operands(schedule, found, reduced[-1]):
            schedule = _prefetch(schedule, narrow, strip, reduced[-1])

    schedule = nest.vectorize(nest.parallelize(schedule, batch + shared, knobs), lane, lanes)
    for loop in reversed(unrolled):
        schedule = schedule.unroll(loop)
    return schedule


def _cuts_of_sum(found: Contraction) -> list[str]:
    """A long sum can be read in two streams, or be done in blocks. A block of the outer tile's
    operand stays in the first cache while all the inner tiles use it, and their sums wait."""
    outermost, innermost = nest.trips(found.reduced[0]), nest.trips(found.reduced[-1])
    counts = [n for n in _PARTS if outermost % n == 0 and _MOST_ROWS < innermost < inf]
    has_blocks = found.rows and nest.trips(*found.reduced) > _SHORT_SUM
    return ["streams"] * (_STREAMS in counts) + [f"{n} blocks" for n in counts if has_blocks]


def _with_sums_of_its_own(schedule: Schedule, loop: str) -> tuple[Schedule, str]:
    """The sums that wait are in memory. Factoring over a loop that runs once gives the block a
    tile to itself, which fits the registers."""
    once = unused_names(schedule.kernel).fresh("once")
    return schedule.add_loop(loop, name=once).rfactor(once), once


def _narrow_operands(schedule: Schedule, found: Contraction, at: str) -> list[str]:
    inside = (each for each in accesses(schedule.kernel.body) if Var(at) in each.place.counters)
    others = {each.buffer for each in inside} - {found.wide.buffer}
    return [each.name for each in schedule.kernel.inputs if each in others]


def _prefetch(schedule: Schedule, buffer: str, ahead: str, at: str) -> Schedule:
    with suppress(ScheduleError):  # only a hint, which an odd layout can do without
        return schedule.prefetch(buffer, ahead=ahead, at=at)
    return schedule


def _waits_for_memory(found: Contraction, height: int, width: int, target: Target) -> bool:
    """Whether large weights may be used only once each, as when a model generates text.

    The processor then fetches them faster if each panel is read in two places at a time.
    """
    rows, weights = nest.trips(*found.rows), found.wide.buffer
    nbytes = weights.size * size_in_bytes(weights.dtype)
    is_large = isinstance(nbytes, int) and nbytes > target.l2_bytes
    outermost, innermost = nest.trips(found.reduced[0]), nest.trips(found.reduced[-1])
    divides = outermost % _STREAMS == 0 and _MOST_ROWS < innermost < inf
    is_plain = found.per_lane == 1 and _is_in_panels(found, width)
    return is_large and divides and is_plain and not height < rows < inf


def _keeps_one_panel(found: Contraction, width: int, target: Target) -> bool:
    """Whether to finish a panel before the next, or else a strip. The inner of those two loops
    reuses the outer one's data, but an operand that fits the cache needs no such help."""
    depth = nest.trips(*found.reduced)
    lane_bytes = found.per_lane * size_in_bytes(found.wide.buffer.dtype)
    wide_bytes = depth * nest.trips(found.column) * lane_bytes
    if _is_in_panels(found, width) and found.batch and nest.trips(*found.rows) <= _FEW_ROWS:
        return True  # each matrix is soon done with, so the next must be prefetched
    # A short sum is mostly stores, and those are quickest along the rows of the result.
    return wide_bytes > target.l2_bytes * (2 if depth <= _SHORT_SUM else 0.5)


def _is_in_panels(found: Contraction, width: int) -> bool:
    """Whether `wide` has several panels, each in one piece of memory, as packed weights do."""
    step = stride_along(found.wide, found.reduced[-1].var)
    return step == Polynomial.constant(width * found.per_lane) and nest.trips(found.column) > width
