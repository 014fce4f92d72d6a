"""A model of a back end: a small matrix accelerator, simulated on the CPU.

    npu = tg.accelerator.register()
    exe = tg.compile(tg.place(model, npu(0), ops="matmul"), target=["cpu", "npu"])
    vm = tg.VirtualMachine(exe, [tg.cpu(), npu(0)])

The accelerator has a scratchpad, and one instruction that multiplies tiles of 16 by 16 held there.
Its schedule turns any matrix product into:

    for task in parallel(...):                  # each tile of the result
        c = alloc(f32[16, 16], scope="scratchpad")
        ...                                     # clear it
        for step in range(...):
            ...                                 # copy a tile of each operand into the scratchpad
            ...                                 # put zeros where a tile hangs over the edge
            for depth in tensorized(16, "tile_mma"):
                ...
        ...                                     # apply the epilogue, and store
"""

from dataclasses import dataclass

from tensorglass.compiler.arith.expr import Apply, Load
from tensorglass.compiler.ir.accesses import placed, reduction_of
from tensorglass.compiler.ir.loops import For, Kernel, Store
from tensorglass.compiler.ir.names import NameSupply
from tensorglass.compiler.schedule.lookup import unused_names
from tensorglass.compiler.schedule.schedule import Schedule
from tensorglass.compiler.strategies import nest
from tensorglass.compiler.target import register_target
from tensorglass.compiler.text.parser import parse
from tensorglass.runtime.core.devices import DeviceKind, register_device

__all__ = ["register", "schedule", "tile_mma"]

TILE = 16
SCRATCHPAD = "scratchpad"
SCRATCHPAD_BYTES = 64 * 1024

_TILE_TYPE = f"f32[{TILE}, {TILE}]"

# What the instruction computes. Its marks say only how the CPU simulates it.
[tile_mma] = parse(
    f"""
    @kernel
    def tile_mma(
        a: {_TILE_TYPE} @ "/{SCRATCHPAD}",
        b: {_TILE_TYPE} @ "/{SCRATCHPAD}",
        c: Out[{_TILE_TYPE}] @ "/{SCRATCHPAD}",
    ):
        for k in range({TILE}):
            for i in unrolled({TILE}):
                for j in vectorized({TILE}):
                    c[i, j] += a[i, k] * b[k, j]
    """,
    source_name="tile_mma",
).kernels


def register(name: str = "npu") -> DeviceKind:
    """Add the device and its target. It needs no build function, since the CPU simulates it."""
    device = register_device(name, scopes={SCRATCHPAD: SCRATCHPAD_BYTES})
    register_target(device, schedule=schedule)
    return device


@dataclass(frozen=True)
class _Product:
    """`total += left * right`, with its loops sorted by the factors that they move."""

    total: Load
    left: Load
    right: Load
    batch: list[str]
    row: str | None  # a vector has no rows, or no columns
    column: str | None
    depth: str


def schedule(kernel: Kernel) -> Schedule | None:
    """Run a naive kernel on the accelerator, or return None if it is no f32 matrix product."""
    naive = _find_product(kernel)
    if naive is None:
        return None
    names = unused_names(kernel)
    steps = Schedule(kernel).cache_write(
        naive.total.buffer.name, name=names.fresh("c_tile"), scope=SCRATCHPAD
    )
    # Compute each sum just where the epilogue needs it.
    innermost = nest.output_loops(steps)[-1].var.name
    for stage in reversed(nest.stage_names(steps)):
        steps = steps.compute_at(stage, innermost)
    product = _find_product(steps.kernel)
    if product is None or product.total.indices:
        return None  # the epilogue needs several sums at once
    return _in_tiles(steps, product, names)


def _in_tiles(steps: Schedule, product: _Product, names: NameSupply) -> Schedule:
    # A vector is a matrix of one row or one column, which is then padded like any other.
    rows, columns = product.row or names.fresh("rows"), product.column or names.fresh("columns")
    if product.row is None:
        steps = steps.add_loop(columns, name=rows)
    if product.column is None:
        steps = steps.add_loop(rows, name=columns)
    steps = steps.reorder(*product.batch, rows, columns)

    strip, row, panel, column, step, depth, a, b = map(
        names.fresh, ("strip", "row", "panel", "column", "step", "depth", "a_tile", "b_tile")
    )
    left, right = product.left.buffer.name, product.right.buffer.name
    read = int(left == right)  # in x @ x.T, the copy of the left tile is the first read of x
    steps = (
        steps.split(rows, TILE, names=(strip, row))
        .split(columns, TILE, names=(panel, column))
        .split(product.depth, TILE, names=(step, depth))
        .reorder(strip, panel, step, depth, row, column)
        .cache_read(left, step, name=a, layout=(row, depth), scope=SCRATCHPAD)
        .cache_read(right, step, name=b, read=read, layout=(depth, column), scope=SCRATCHPAD)
        .pad(depth)
        .tensorize(depth, tile_mma)
    )
    # Each thread plays one core of the accelerator, with a scratchpad of its own.
    steps = nest.parallelize(steps, [*product.batch, strip, panel])
    # Data moves a row of a tile at a time. A result with one column has no rows to speak of.
    for loop in _innermost_loops(steps.kernel):
        if loop != column or product.column:
            steps = steps.vectorize(loop)
    return steps


def _find_product(kernel: Kernel) -> _Product | None:
    sums = [(stmt, place) for stmt, place in placed(kernel.body) if reduction_of(stmt)]
    if len(sums) != 1 or len(kernel.outputs) != 1:
        return None
    [(store, place)] = sums
    match store:
        case Store(total, Apply("add", (same, Apply("mul", (Load() as left, Load() as right))))):
            is_plain = all(_is_plain_operand(kernel, factor) for factor in (left, right))
        case _:
            return None
    if same is not total or not is_plain or place.conditions or nest.trips(*place.loops) == 0:
        return None
    # The loops of the sum are those that the statement which clears it is not in.
    clearing = next(p for s, p in placed(kernel.body) if isinstance(s, Store) and s.target is total)
    spatial, summed = clearing.counters, place.counters[len(clearing.counters) :]
    rows = [var.name for var in spatial if var in left.variables - right.variables]
    columns = [var.name for var in spatial if var in right.variables - left.variables]
    if len(summed) != 1 or not (rows or columns):
        return None
    row, column = rows[-1] if rows else None, columns[-1] if columns else None
    batch = [var.name for var in spatial if var.name not in (row, column)]
    return _Product(total, left, right, batch, row, column, summed[0].name)


def _is_plain_operand(kernel: Kernel, factor: Load) -> bool:
    is_gathered = any(index.reads_memory for index in factor.indices)
    return factor.dtype == "f32" and factor.buffer in kernel.inputs and not is_gathered


def _innermost_loops(kernel: Kernel) -> list[str]:
    """Those that have no mark yet."""
    loops = [(stmt, place) for stmt, place in placed(kernel.body) if isinstance(stmt, For)]
    outer = {var for _, place in loops for var in place.counters}
    plain = (loop for loop, _ in loops if loop.kind == "serial" and loop.var not in outer)
    return list(dict.fromkeys(loop.var.name for loop in plain))
