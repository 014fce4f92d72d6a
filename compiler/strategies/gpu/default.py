"""Choosing a kernel's default schedule for a GPU."""

from tensorglass.compiler.ir.accesses import allocated_buffers
from tensorglass.compiler.ir.gpu import has_bound_loops
from tensorglass.compiler.ir.loops import Kernel
from tensorglass.compiler.schedule.lookup import ScheduleError
from tensorglass.compiler.schedule.schedule import Schedule
from tensorglass.compiler.strategies import nest
from tensorglass.compiler.strategies.default import keep_sums_local
from tensorglass.compiler.strategies.gpu.products import find_product
from tensorglass.compiler.strategies.gpu.results import THREADS, thread_for_each_result
from tensorglass.compiler.strategies.gpu.rows import block_for_each_row, suits_rows
from tensorglass.compiler.strategies.gpu.shared_tiles import schedule_shared_tiles
from tensorglass.compiler.strategies.gpu.tensor_cores import schedule_tensor_cores
from tensorglass.compiler.strategies.knobs import Knobs
from tensorglass.compiler.strategies.vectors import merge_reduced_runs
from tensorglass.compiler.target.gpus import Gpu
from tensorglass.runtime.core.dtypes import HALVES


def gpu_schedule(kernel: Kernel, gpu: Gpu, knobs: Knobs | None = None) -> tuple[str, Schedule]:
    """Return the name of the strategy that suits a kernel with no bound loops, and its schedule."""
    knobs = knobs or Knobs()
    if kernel.auto_schedule:
        try:
            strategy, schedule = _by_form(Schedule(kernel), gpu, knobs)
            others = [] if has_bound_loops(schedule.kernel.body) else [64, 256, 512]
            threads = knobs.define_knob("threads", [THREADS, *others])
            return strategy, schedule.spread(threads)  # whatever is left over
        except ScheduleError as refusal:
            nest.explain(kernel, "schedule", False, f"gets the generic schedule. {refusal.cause}")
    return "a thread for each independent iteration", Schedule(kernel).spread(THREADS)


def _by_form(schedule: Schedule, gpu: Gpu, knobs: Knobs) -> tuple[str, Schedule]:
    schedule, loops, independent = keep_sums_local(_without_large_stages(schedule))
    if loops and independent == loops and (found := find_product(schedule)):
        schedule, product = found
        if gpu.has_tensor_cores and product.factor_dtypes in [{each} for each in HALVES]:
            return "tensor cores", schedule_tensor_cores(schedule, product, gpu, knobs)
        return "shared tiles", schedule_shared_tiles(schedule, product, gpu, knobs)
    keeps_only_scalars = all(each.size == 1 for each in allocated_buffers(schedule.kernel.body))
    if not independent and keeps_only_scalars and nest.updates(schedule):
        schedule = schedule.add_loop(None)  # one launch, and not one for each statement
        independent = nest.first_nest(schedule)[:1]
    schedule = merge_reduced_runs(schedule, independent)
    if keeps_only_scalars and suits_rows(schedule, independent):
        return "a block for each row", block_for_each_row(schedule, independent, gpu, knobs)
    return "a thread for each result", thread_for_each_result(schedule, independent, gpu, knobs)


def _without_large_stages(schedule: Schedule) -> Schedule:
    """Softmax's exponentials are cheaper to compute twice than to keep."""
    kernel, reduced = schedule.kernel, {update.buffer for update in nest.updates(schedule)}
    for buffer in allocated_buffers(kernel.body):
        is_large = buffer.rank > 0 and buffer.shape == kernel.outputs[0].shape
        if is_large and buffer not in reduced and reduced:
            schedule = schedule.inline(buffer.name)
    return schedule
