"""Matrix products and convolutions on a GPU's ordinary cores.

    for tile in block_x(...):
        ...                                     # read the first tiles into registers
        for step in range(...):
            ...                                 # store them in shared memory, and read the next
            barrier()
            for ty in thread_y(16):
                for tx in thread_x(16):
                    for k in unrolled(8):
                        ...                     # 4 vector loads feed 64 multiply-adds
            barrier()
        ...                                     # apply the epilogue, and store

A thread's 8 columns are two vectors, half a tile apart. So the threads of a warp always read
neighbouring vectors, which lie in different banks of shared memory.
"""

from tensorglass.compiler.schedule.lookup import unused_names
from tensorglass.compiler.schedule.schedule import Schedule
from tensorglass.compiler.strategies import nest
from tensorglass.compiler.strategies.gpu.products import (
    Product,
    Tile,
    choose_tile,
    cut_into_tiles,
    load_tiles,
)
from tensorglass.compiler.strategies.gpu.results import widest_vector
from tensorglass.compiler.strategies.knobs import Knobs
from tensorglass.compiler.target.gpus import Gpu
from tensorglass.runtime.core.dtypes import size_in_bytes

# A small tile has little arithmetic to hide the wait for memory, so it waits less often.
TILES = (
    Tile(128, 128, 8, 8, 8),
    Tile(128, 64, 16, 8, 4),
    Tile(64, 64, 16, 4, 4),
    Tile(64, 32, 16, 4, 4),
    Tile(32, 64, 16, 4, 4),
    Tile(128, 16, 16, 4, 4),
    Tile(32, 32, 32, 2, 4),
    Tile(16, 64, 32, 2, 4),
)
_SUM_BYTES = 256  # of one thread: half of its registers
_PADDING = 4  # elements: rows stay aligned, and begin in different banks


def schedule_shared_tiles(schedule: Schedule, product: Product, gpu: Gpu, knobs: Knobs) -> Schedule:
    lanes, width = (
        widest_vector(schedule, gpu),
        size_in_bytes(nest.updates(schedule)[0].element.dtype),
    )
    fitting = [tile for tile in TILES if tile.own_rows * tile.own_columns * width <= _SUM_BYTES]
    tile = choose_tile(product, fitting, gpu, knobs)
    threads = (tile.columns // tile.own_columns, tile.rows // tile.own_rows)
    schedule, loops = cut_into_tiles(schedule, product, tile, gpu, knobs)
    a, b, a_own, b_own = map(unused_names(schedule.kernel).fresh, ("a_tile", "b_tile", "a", "b"))
    layouts = ((loops.k, loops.row), (loops.k, loops.column))
    schedule = schedule.cache_factors(loops.step, layouts, names=(a, b), padding=_PADDING)

    schedule, ty, rows = _deal_out(schedule, loops.row, tile.own_rows, threads[1], lanes, "ty", "i")
    schedule, tx, columns = _deal_out(
        schedule, loops.column, tile.own_columns, threads[0], lanes, "tx", "j"
    )
    schedule = schedule.reorder(ty, tx, loops.k, *rows, *columns)
    schedule = schedule.set_layout(nest.updates(schedule)[0].buffer.name, (ty, tx, *rows, *columns))
    schedule = schedule.cache_read(a, loops.k, name=a_own, layout=rows)
    schedule = schedule.cache_read(b, loops.k, name=b_own, layout=columns)

    copies = [[f"{name}_{loop}" for loop in own] for name, own in ((a_own, rows), (b_own, columns))]
    for *outer, lane in (*copies, [loops.k, *rows, *columns]):
        schedule = schedule.vectorize(lane)
        for loop in reversed(outer):
            schedule = schedule.unroll(loop)
    schedule = schedule.bind(tx, "thread_x").bind(ty, "thread_y")
    return load_tiles(schedule, (a, b), threads)


def _deal_out(
    schedule: Schedule, loop: str, own: int, threads: int, lanes: int, *hints: str
) -> tuple[Schedule, str, tuple[str, ...]]:
    """Give the threads a vector each, in turn. Return their loop, and those over their own."""
    if own <= lanes:
        schedule, thread, lane = nest.split(schedule, loop, own, *hints)
        return schedule, thread, (lane,)
    schedule, part, rest = nest.split(schedule, loop, threads * lanes, f"{hints[1]}_part", "rest")
    schedule, thread, lane = nest.split(schedule, rest, lanes, *hints)
    return schedule, thread, (part, lane)
