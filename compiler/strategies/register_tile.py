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
    tiling = _Tiling(schedule, found, target, knobs)
    tiling.cut_into_tiles()
    tiling.order_tiles()
    tiling.block_tiles()
    tiling.place_sum()
    tiling.take_several_steps()
    tiling.bring_operands()
    return tiling.finish()


class _Tiling:
    """A schedule in the making, and the names of its loops, which each decision changes."""

    def __init__(
        self, schedule: Schedule, found: Contraction, target: Target, knobs: Knobs
    ) -> None:
        self.schedule, self.found, self.target, self.knobs = schedule, found, target, knobs
        self.height, self.vectors, self.lanes = _tile_shape(found, target, knobs)
        self.width = self.vectors * self.lanes
        # The loops, from the outermost in.
        self.batch = nest.names_of(found.batch)
        self.tiles: list[str] = []
        self.reduced = nest.names_of(found.reduced)
        self.unrolled: list[str] = []
        self.lane = ""
        # Two of `tiles`: a panel is some columns, and a strip some rows.
        self.panel = self.strip = ""
        self.shared: list[str] = []  # those of `tiles` that threads may share
        self.is_panel_outside = True
        self.copies_panels = False
        self.wide_read = 0  # which read of its buffer the wide operand is
        self.steps_at_once = _STEPS_AT_ONCE

    def split(self, loop: str, factor: int, outer: str, inner: str) -> tuple[str, str]:
        self.schedule, outer, inner = nest.split(self.schedule, loop, factor, outer, inner)
        return outer, inner

    def cut_into_tiles(self) -> None:
        found = self.found
        tile = f"a tile of {self.height} by {self.vectors} vectors of {self.lanes} lanes"
        registers = f"{self.height * self.vectors} of the {self.target.vector_registers} registers"
        what = f"puts its {found.column.extent} columns on the lanes: {tile} fills {registers}."
        nest.explain(self.schedule.kernel, "vectorisation", True, what)

        self.panel, column = self.split(found.column.var.name, self.width, "panel", "column")
        vector, self.lane = self.split(column, self.lanes, "vector", "lane")
        self.tiles, self.unrolled = [self.panel], [vector]
        if found.rows:
            self.schedule, rows = nest.fuse(self.schedule, nest.names_of(found.rows), "rows")
            self.strip, row = self.split(rows, self.height, "strip", "row")
            self.tiles, self.unrolled = [self.panel, self.strip], [row, vector]

    def order_tiles(self) -> None:
        """Panels outside strips, or the other way round. Scattered lanes are copied first."""
        found, lane = self.found, Var(self.lane)
        # The other operand may read the same buffer, so find this load by its lanes.
        reads = [e for e in accesses(self.schedule.kernel.body) if e.buffer == found.wide.buffer]
        self.wide_read = next((n for n, e in enumerate(reads) if lane in e.element.variables), 0)
        is_dense = stride_along(reads[self.wide_read], lane) == Polynomial.constant(found.per_lane)
        must_copy = bool(found.rows) and self.lanes > 1 and not is_dense
        keeps_panel = must_copy or _keeps_one_panel(found, self.width, self.target)
        others = ["panels", "strips", "copied panels"] if found.rows and not must_copy else []
        order = self.knobs.define_knob("order", ["panels" if keeps_panel else "strips", *others])
        self.copies_panels = must_copy or order == "copied panels"
        if order == "strips":
            self.tiles.reverse()
        self.is_panel_outside = self.tiles[0] == self.panel

    def block_tiles(self) -> None:
        """Visit the tiles in groups that share what is in the cache."""
        found, tiles = self.found, self.tiles
        most_strips = nest.trips(*found.rows) / _MOST_ROWS
        most_panels = nest.trips(found.column) / 2 / self.lanes
        sizes = [n for n in _BLOCKS if found.rows and n < max(most_strips, most_panels)]
        if size := self.knobs.define_knob("block", [0, *sizes]):
            # The outer loop sweeps over this many of the inner one's tiles.
            block, tiles[1] = self.split(tiles[1], size, "block", "within")
            self.panel, self.strip = tiles if self.is_panel_outside else reversed(tiles)
            tiles.insert(0, block)
        wide_bytes = found.wide.buffer.size * size_in_bytes(found.wide.buffer.dtype)
        all_fit = isinstance(wide_bytes, int) and wide_bytes <= self.target.l2_bytes // 2
        if found.is_grouped and all_fit and not self.is_panel_outside:
            # The groups of a pixel share cache lines, so do them all before the next strip.
            tiles.insert(1, self.batch.pop())
        self.shared = tiles

    def place_sum(self) -> None:
        """Put the loops of the sum around the tile's own: whole, in blocks or in two streams."""
        found = self.found
        waits = _waits_for_memory(found, self.height, self.width, self.target)
        usual = "streams" if waits else "whole"
        cut = self.knobs.define_knob("sum", [usual, "whole", *_cuts_of_sum(found)])
        if cut.endswith("blocks"):
            self._sum_in_blocks(count=int(cut.split()[0]))
            return
        order = [*self.batch, *self.tiles, *self.reduced, *self.unrolled, self.lane]
        self.schedule = self.schedule.reorder(*order)
        if cut == "streams":
            self._sum_in_streams()

    def _sum_in_blocks(self, count: int) -> None:
        length = int(nest.trips(self.found.reduced[0])) // count
        part, self.reduced[0] = self.split(self.reduced[0], length, "part", "along")
        *self.shared, inner = self.tiles
        in_tile = [*self.unrolled, self.lane]
        schedule = self.schedule.reorder(*self.batch, *self.shared, part, inner, *in_tile)
        schedule, once = _with_sums_of_its_own(schedule, self.reduced[0])
        self.schedule = schedule.reorder(once, *self.reduced, *in_tile).unroll(once)

    def _sum_in_streams(self) -> None:
        length = int(nest.trips(self.found.reduced[0])) // _STREAMS
        stream, self.reduced[0] = self.split(self.reduced[0], length, "stream", "along")
        self.schedule = self.schedule.reorder(*self.reduced, stream)
        self.unrolled.insert(0, stream)
        self.steps_at_once //= _STREAMS

    def take_several_steps(self) -> None:
        """Unroll a short sum, or a few steps of a long one."""
        found, depth = self.found, nest.trips(self.found.reduced[-1])
        # One row of a window, whose loads the tile's rows then share, or the colours of an image.
        if depth <= (_MOST_ROWS if found.is_depthwise else _STEPS_AT_ONCE):
            every_loop = [len(self.reduced)] if nest.trips(*found.reduced) <= _SMALL_WINDOW else []
            loops = self.knobs.define_knob("unrolled_loops", [1, 0, *every_loop])
            self.unrolled += self.reduced[len(self.reduced) - loops :]
            return
        # The loop's own instructions, and the prefetch, compete with the multiply-adds.
        # Not so for bundles: LLVM would regroup their integer sums, and run out of registers.
        is_plain = found.rows and not self.copies_panels and found.per_lane == 1
        usual = self.steps_at_once if is_plain and depth % _STEPS_AT_ONCE == 0 else 1
        steps = self.knobs.define_knob("steps", [usual, *(int(min(n, depth)) for n in _STEPS)])
        if steps > 1:
            self.reduced[-1], step = self.split(self.reduced[-1], steps, "ks", "step")
            self.unrolled.insert(0, step)

    def bring_operands(self) -> None:
        """Copy each panel once for all its strips, or prefetch what the next tile will read."""
        found, wide, at = self.found, self.found.wide.buffer.name, self.reduced[-1]
        reads_in_place = found.rows and self.is_panel_outside and not self.copies_panels
        usual = "panel" if reads_in_place and _is_in_panels(found, self.width) else "nothing"
        others = ["nothing", "panel", "strip", "both"] if found.rows else []
        fetched = self.knobs.define_knob("prefetch", [usual, *others])
        if self.copies_panels:
            self.schedule = self.schedule.cache_read(wide, self.panel, read=self.wide_read)
            self.shared = self.tiles[: self.tiles.index(self.panel) + 1]
        elif fetched in ("panel", "both"):
            self.schedule = _prefetch(self.schedule, wide, self.panel, at)
        if fetched in ("strip", "both"):
            for narrow in _narrow_operands(self.schedule, found, at):
                self.schedule = _prefetch(self.schedule, narrow, self.strip, at)

    def finish(self) -> Schedule:
        schedule = nest.parallelize(self.schedule, self.batch + self.shared, self.knobs)
        schedule = nest.vectorize(schedule, self.lane, self.lanes)
        for loop in reversed(self.unrolled):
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
