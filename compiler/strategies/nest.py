"""What the strategies need to know about a naive kernel, and steps that they all take."""

from collections.abc import Sequence
from math import inf, prod

from tensorglass.compiler.arith.expr import Apply, Const, Var
from tensorglass.compiler.arith.polynomial import Polynomial
from tensorglass.compiler.arith.walk import subexpressions
from tensorglass.compiler.diagnostics.report import Remark, record_remark
from tensorglass.compiler.ir.accesses import Access, accesses, placed, stride_along
from tensorglass.compiler.ir.loops import Allocate, Body, For, Kernel, Store, expressions, walk
from tensorglass.compiler.schedule.lookup import ScheduleError, unused_names
from tensorglass.compiler.schedule.padding import peeled
from tensorglass.compiler.schedule.schedule import Schedule
from tensorglass.compiler.schedule.stages import find_stage

# Waking the other threads costs about as much as this many element updates.
PARALLEL_THRESHOLD = 16384
FEWEST_LANES = 4  # a shorter vector is no quicker than scalar code
_MOST_FORMULAS = 8


def trips(*loops: For) -> float:
    """How often the body of these nested loops runs. A symbolic extent counts as large."""
    counts = [loop.extent.value if isinstance(loop.extent, Const) else inf for loop in loops]
    return 0 if 0 in counts else prod(counts)


def explain(kernel: Kernel, topic: str, is_taken: bool, what: str) -> None:
    record_remark(Remark(f"{kernel.name} {what}", kernel.origins, topic, kernel.name, is_taken))


def names_of(loops: Sequence[For]) -> list[str]:
    return [loop.var.name for loop in loops]


def output_loops(schedule: Schedule) -> list[For]:
    return list(find_stage(schedule.kernel, schedule.kernel.outputs[0]).loops)


def first_nest(schedule: Schedule) -> list[For]:
    """The directly nested loops of the kernel's first statement that is no allocation."""
    work = [stmt for stmt in schedule.kernel.body if not isinstance(stmt, Allocate)]
    return peeled(tuple(work[:1]))[0]


def stage_names(schedule: Schedule) -> list[str]:
    """The intermediate buffers that have not been moved yet, in the order they are filled."""
    return [stmt.buffer.name for stmt in schedule.kernel.body if isinstance(stmt, Allocate)]


def updates(schedule: Schedule) -> list[Access]:
    """The stores of the form `t = t + ...`."""
    return [each for each in accesses(schedule.kernel.body) if each.is_write and each.reduction]


def is_contiguous(access: Access, counter: Var) -> bool:
    return stride_along(access, counter) == Polynomial.constant(1)


def split(schedule: Schedule, loop: str, factor: int, *hints: str) -> tuple[Schedule, str, str]:
    """Split, and return the two new names, which are the hints unless those are taken."""
    outer, inner = map(unused_names(schedule.kernel).fresh, hints)
    return schedule.split(loop, factor, names=(outer, inner)), outer, inner


def fuse(schedule: Schedule, loops: Sequence[str], hint: str) -> tuple[Schedule, str]:
    if len(loops) == 1:
        return schedule, loops[0]
    name = unused_names(schedule.kernel).fresh(hint)
    return schedule.fuse(*loops, name=name), name


def vectorize(schedule: Schedule, loop: str, lanes: int) -> Schedule:
    """A processor with no vector unit has one lane. Unrolling makes that loop go away."""
    return schedule.vectorize(loop) if lanes > 1 else schedule.unroll(loop)


def parallelize(schedule: Schedule, loops: Sequence[str]) -> Schedule:
    """Share these directly nested loops among the threads, if there is enough work."""
    places = [place for stmt, place in placed(schedule.kernel.body) if isinstance(stmt, Store)]
    work = sum(trips(*place.loops) for place in places)
    updates = "a symbolic number of" if work == inf else f"{work:,}"
    if work < PARALLEL_THRESHOLD or not loops:
        few = f"its {updates} updates are under the {PARALLEL_THRESHOLD:,} that pay for threads"
        reason = few if loops else "it has no loop whose iterations are independent"
        explain(schedule.kernel, "threads", False, f"stays on one thread: {reason}.")
        return schedule
    fused, task = fuse(schedule, loops, "task")
    try:
        shared = fused.parallel(task)
    except ScheduleError as refusal:  # the tiles and the vectors are still worth having
        explain(schedule.kernel, "threads", False, f"stays on one thread. {refusal.cause}")
        return schedule
    explain(schedule.kernel, "threads", True, f"shares {updates} updates among the threads.")
    return shared


def usual_updates(schedule: Schedule) -> list[Access]:
    """Those that do not wait for a test of the data. The others are taken to be rare."""
    return [
        update
        for update in updates(schedule)
        if not any(condition.reads_memory for condition in update.place.conditions)
    ]


def switches(body: Body) -> set[Var]:
    """The counters that choose among formulas, as in `a if i == 0 else b`."""
    found = set()
    for node in subexpressions(*(expr for stmt in walk(body) for expr in expressions(stmt))):
        match node:
            case Apply("select", (Apply("eq", (Var() as counter, Const())), _, _)):
                found.add(counter)
    loops = [stmt for stmt in walk(body) if isinstance(stmt, For)]
    return found - {loop.var for loop in loops if trips(loop) > _MOST_FORMULAS}
