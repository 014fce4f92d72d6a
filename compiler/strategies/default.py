"""Choosing a kernel's default schedule."""

from tensorglass.compiler.arith.expr import as_expr
from tensorglass.compiler.ir.accesses import accesses
from tensorglass.compiler.ir.loops import For, Kernel
from tensorglass.compiler.schedule.lookup import require_buffer
from tensorglass.compiler.schedule.schedule import Schedule
from tensorglass.compiler.schedule.stages import find_stage
from tensorglass.compiler.strategies import nest
from tensorglass.compiler.strategies.contraction import (
    find_contraction,
    split_at_quotient,
)
from tensorglass.compiler.strategies.knobs import Knobs
from tensorglass.compiler.strategies.register_tile import schedule_contraction
from tensorglass.compiler.strategies.transposing import find_transposition, schedule_transposition
from tensorglass.compiler.strategies.vectors import (
    has_contiguous_rows,
    merge_reduced_runs,
    merge_runs,
    vectorize_across,
    vectorize_along,
    vectorize_blocks,
)
from tensorglass.compiler.target import Target


def default_schedule(
    kernel: Kernel, target: Target, knobs: Knobs | None = None
) -> tuple[str, Schedule]:
    """Return the name of the strategy that suits a naive kernel, and its schedule."""
    knobs = knobs or Knobs()
    schedule, loops, independent = keep_sums_local(Schedule(kernel))
    if loops and independent == loops:
        # Packed weights are indexed by a quotient of the column too, so groups come second.
        if plain := find_contraction(schedule):
            tiled = split_at_quotient(schedule, plain.reduced[-1], "part", "k_inner")
        else:
            tiled = split_at_quotient(schedule, loops[-1], "group", "member")
        if contraction := find_contraction(tiled):
            return "a register tile", schedule_contraction(tiled, contraction, target, knobs)
    has_blocks = independent != loops and nest.switches(schedule.kernel.body)
    if has_blocks and independent and not nest.updates(schedule):
        return "small blocks", vectorize_blocks(schedule, independent)
    schedule = merge_reduced_runs(schedule, independent)
    if loops and loops[-1] in independent and not has_contiguous_rows(schedule, independent):
        schedule, merged = merge_runs(schedule, independent)
        has_vectors = target.lanes(kernel.outputs[0].dtype) > 1
        if has_vectors and (found := find_transposition(schedule, merged)):
            return "square tiles", schedule_transposition(schedule, merged, found, target)
        return "vectors across results", vectorize_across(schedule, merged, target, knobs)
    return "vectors along rows", vectorize_along(schedule, independent, target, knobs)


def keep_sums_local(schedule: Schedule) -> tuple[Schedule, list[For], list[For]]:
    """Also return the output's loops, and those of them that now hold every intermediate."""
    output = schedule.kernel.outputs[0]
    if any(update.buffer == output for update in nest.updates(schedule)):
        schedule = schedule.cache_write(output.name)  # so that the sum can live in a register

    # Compute every intermediate in the innermost loop that needs no repeated work.
    loops = nest.output_loops(schedule)
    independent = [loop for loop in loops if _separates_every_stage(schedule, loop)]
    along_row = [loop for loop in loops if loop not in independent]
    if independent + along_row != loops:
        schedule = schedule.reorder(*nest.names_of(independent + along_row))
    for stage in reversed(nest.stage_names(schedule)) if independent else ():
        schedule = schedule.compute_at(stage, independent[-1].var.name)
    return schedule, loops, independent


def _separates_every_stage(schedule: Schedule, loop: For) -> bool:
    """Whether each iteration of an output loop has a slice of every stage to itself."""
    kernel = schedule.kernel
    # Follow the loop from readers to producers: in each stage, one loop stands for it.
    readers = [(accesses(find_stage(kernel, kernel.outputs[0]).body), as_expr(loop.var))]
    for name in reversed(nest.stage_names(schedule)):
        buffer = require_buffer(kernel, name)
        axes = set(range(buffer.rank))
        for touched, counter in readers:
            for read in (access for access in touched if access.buffer == buffer):
                axes &= {
                    axis for axis, index in enumerate(read.element.indices) if index is counter
                }
        if not axes:
            return False
        stage = find_stage(kernel, buffer)
        counter = stage.element.indices[min(axes)]
        if counter in nest.switches(stage.around(stage.body)):
            return False  # its formulas share their loads, so they should stay together
        readers.append((accesses(stage.body), counter))
    return True
