"""Matrix products and convolutions of halves, on the tensor cores.

The tiles reach shared memory as in shared_tiles.py. Each warp then computes its part of the block's
results in fragments of 16 by 8, one `mma.sync` for each 16 steps of the sum. The instruction fixes
which four sums of a fragment a lane holds: two neighbours in row `lane // 4`, and the two that are
8 rows further down.
"""

from tensorglass.compiler.ir.warp_instructions import (
    HALVES_IN_ROW,
    MMA_COLUMNS,
    MMA_DEPTH,
    MMA_ROWS,
)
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
from tensorglass.compiler.strategies.knobs import Knobs
from tensorglass.compiler.target.gpus import Gpu

TILES = (
    Tile(128, 128, 32, 64, 64),
    Tile(128, 64, 64, 64, 32),
    Tile(64, 64, 64, 32, 32),
    Tile(64, 32, 64, 32, 16),
    Tile(32, 64, 64, 16, 32),
    Tile(128, 16, 64, 32, 16),
    Tile(32, 32, 64, 16, 16),
    Tile(16, 64, 64, 16, 16),
)


def schedule_tensor_cores(schedule: Schedule, product: Product, gpu: Gpu, knobs: Knobs) -> Schedule:
    tile = choose_tile(product, TILES, gpu, knobs)
    schedule, loops = cut_into_tiles(schedule, product, tile, gpu, knobs)
    a, b = map(unused_names(schedule.kernel).fresh, ("a_tile", "b_tile"))
    as_in_memory = (loops.column, loops.k) if product.is_transposed else (loops.k, loops.column)
    # With 16 more bytes in a row, the 8 rows that `ldmatrix` reads at once fill all 32 banks.
    layouts = ((loops.row, loops.k), as_in_memory)
    schedule = schedule.cache_factors(loops.step, layouts, names=(a, b), padding=HALVES_IN_ROW)

    schedule, warp_row, rest = nest.split(schedule, loops.row, tile.own_rows, "warp_row", "rest")
    schedule, i, rest = nest.split(schedule, rest, MMA_ROWS, "i", "rest")
    schedule, half, group = nest.split(schedule, rest, MMA_ROWS // 2, "half", "group")
    schedule, warp_column, rest = nest.split(
        schedule, loops.column, tile.own_columns, "warp_column", "rest"
    )
    schedule, j, rest = nest.split(schedule, rest, MMA_COLUMNS, "j", "rest")
    schedule, member, pair = nest.split(schedule, rest, 2, "member", "pair")
    schedule, k_step, k = nest.split(schedule, loops.k, MMA_DEPTH, "k_step", "k")
    schedule = schedule.reorder(warp_row, warp_column, group, member, i, j, k_step, half, pair, k)
    schedule, warp = nest.fuse(schedule, [warp_row, warp_column], "warp")
    schedule, lane = nest.fuse(schedule, [group, member], "lane")
    sums = nest.updates(schedule)[0].buffer.name
    schedule = schedule.set_layout(sums, (warp, lane, i, j, half, pair))
    # Only the sum has the loop `k_step`. The nests that clear and store it keep `lane` outside.
    schedule = schedule.reorder(k_step, lane).reorder(k_step, i, j).tensorize_mma(lane)

    schedule = schedule.vectorize(pair).unroll(half).unroll(j).unroll(i).unroll(k_step)
    schedule = schedule.bind(lane, "thread_x").bind(warp, "thread_y")
    threads = (gpu.warp_size, tile.rows // tile.own_rows * (tile.columns // tile.own_columns))
    return load_tiles(schedule, (a, b), threads)
