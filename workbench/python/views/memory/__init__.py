"""The Memory view: where each tensor lies in its pool, and for how long.

The slider and the choice of algorithm run only the planner, on the branch's last module. Keeping
the outcome makes a branch. The twin of these answers is ui/src/views/memory/index.ts.
"""

from collections.abc import Iterator
from dataclasses import replace

from tensorglass.compiler.packing.packers import algorithms
from tensorglass.compiler.passes.memory.replanning import changed_pools
from tensorglass.compiler.passes.memory.report import (
    FunctionReport,
    MemoryReport,
    report_replanned,
)
from tensorglass.runtime.core.errors import BadValueError, Error
from tensorglass.runtime.core.wording import counted
from tensorglass.workbench.session.profiling.desk import desk_of
from tensorglass.workbench.session.session import Session
from tensorglass.workbench.session.state import State
from tensorglass.workbench.views.charts.blocks import MOST_ROWS, Blocks, Cell
from tensorglass.workbench.views.charts.marks import Subject
from tensorglass.workbench.views.memory.layout import pool_chart, shown_pools, subject_of
from tensorglass.workbench.views.registry import JSON, Question, View
from tensorglass.workbench.views.static import excerpt
from tensorglass.workbench.views.whatif.changes import go_to, made_branch

Caps = dict[str, int | None]

_LIVE_SECONDS = 0.5  # for the algorithm "best", while the slider moves
_OFFLINE_FUNCTIONS = 8


def _static(session: Session, state: State) -> str:
    try:
        return excerpt(repr(_report(session, state["branch"])).splitlines())
    except Error as error:
        return excerpt(str(error).splitlines())


def _offline(session: Session) -> Iterator[Question]:
    for branch in range(len(session.branches)):
        for function in [None, *plan(session, branch)["functions"][:_OFFLINE_FUNCTIONS]]:
            yield "plan", {"branch": branch, "function": function}


VIEW = View(name="memory", title="Memory", static=_static, offline=_offline)


@VIEW.answers
def plan(session: Session, branch: int, function: str | None = None) -> JSON:
    try:
        report = _report(session, branch)
    except Error as error:
        nothing: JSON = {key: [] for key in ("blocks", "subjects", "summary", "functions", "pools")}
        return nothing | {"problem": error.cause, "function": "", "algorithm": ""}
    return _page(session, branch, report, function, _observed(session, branch))


@VIEW.performs
def choices(session: Session) -> JSON:
    """The user may register more at any time."""
    return algorithms()


@VIEW.performs
def preview(
    session: Session, branch: int, function: str | None, caps: Caps, algorithm: str, spills: bool
) -> JSON:
    """What `keep` would come to."""
    trace, spill = session.trace(branch), _spill_pool(session, branch, spills)
    module = session.module(branch, len(trace.steps))
    pools = changed_pools(trace.pools, module, caps, algorithm, spill)
    hurried = replace(pools.workspace, seconds=min(pools.workspace.seconds, _LIVE_SECONDS))
    report = report_replanned(module, replace(pools, workspace=hurried), trace.target)
    return _page(session, branch, report, function, {})


@VIEW.performs
def keep(session: Session, branch: int, caps: Caps, algorithm: str, spills: bool) -> JSON:
    changed = None if algorithm == session.trace(branch).pools.workspace.algorithm else algorithm
    spill = _spill_pool(session, branch, spills)
    return go_to(session, made_branch(session, branch, "replanning", caps, changed, spill), False)


def _report(session: Session, branch: int) -> MemoryReport:
    trace = session.trace(branch)
    if trace.is_running:
        raise BadValueError("Memory is planned last, and this branch is still being compiled.")
    if trace.failure and trace.position_of(len(trace.steps)) < trace.planning_position:
        raise BadValueError(f"{trace.failure.name} failed before memory was planned.")
    return session.remember(("memory", branch), lambda: trace.memory)


def _spill_pool(session: Session, branch: int, spills: bool) -> str | None:
    """A name that no pool has yet."""
    pools = session.trace(branch).pools
    name, taken = "slow", {pool.name for pool in (*pools.workspace, *pools.constants)}
    while name in taken:
        name += "er"
    return name if spills else None


def _observed(session: Session, branch: int) -> dict[str, str]:
    if (profile := desk_of(session).profiles.get(branch)) is None:
        return {}
    peak = max((row.allocated_bytes for row in profile.rows), default=0)
    return {"Observed peak": f"{peak:,} B from the allocators, results included"}


def _page(
    session: Session, branch: int, report: MemoryReport, name: str | None, more: dict[str, str]
) -> JSON:
    function = next((f for f in report.functions if f.name == name), report.functions[0])
    drawn, pools = Blocks(session), shown_pools(function)
    for pool in pools:
        drawn.add_chart(pool_chart(function, pool))
    live = [(pool, each) for pool in pools for each in pool.live_at_peak]
    rows = []
    for pool, each in live[:MOST_ROWS]:
        numbers: list[Cell] = [(f"{n:,}", n) for n in (each.size, each.offset)]
        cells = [each.name, each.type, pool.name, *numbers, function.calls[each.lower]]
        rows.append((cells, subject_of(function, pool, each)))
    if rows:
        headings = ["Live at the peak", "Type", "Pool", "Bytes", "Offset", "Written by"]
        drawn.add_table(headings, rows, len(live))
    if function.unplanned:
        _add_unplanned(drawn, branch, function)
    return {
        "blocks": drawn.blocks,
        "subjects": drawn.subjects,
        "summary": list((_summary(function) | more).items()),
        "problem": "\n".join(map(str, report.overflows)),
        "function": function.name,
        "functions": [f.name for f in report.functions if shown_pools(f) or f is function],
        # A function that the program calls has a workspace of its own, which has no cap.
        "pools": [
            {"name": pool.name, "size": pool.size, "cap": pool.info.size_cap}
            for pool in ([] if function.is_called else pools)
        ],
        "algorithm": report.algorithm,
    }


def _add_unplanned(drawn: Blocks, branch: int, function: FunctionReport) -> None:
    """They have no offset to draw, but are linked like the others."""
    module = drawn.session.module(branch, len(drawn.session.trace(branch).steps))
    [graph] = (each for each in module.graphs if each.name == function.name)
    writers = {value.name: binding for value, binding in graph.producers().items()}
    rows = []
    for each in function.unplanned[:MOST_ROWS]:
        subject = Subject(each.name, (f"left to the allocator, since {each.reason}",))
        if writer := writers.get(each.name):  # a kernel's own scratch space has none
            subject = replace(subject, origins=writer.origins, nodes=(f"{graph.name}/{each.name}",))
        cells: list[Cell] = [each.name, writer.op.name if writer else "", each.reason]
        rows.append((cells, subject))
    headings = ["Left to the allocator", "Written by", "Why"]
    drawn.add_table(headings, rows, len(function.unplanned))


def _summary(function: FunctionReport) -> dict[str, str]:
    said = {}
    if tensors := [each for pool in function.pools for each in pool.tensors]:
        apart, in_place = sum(t.size for t in tensors), sum(bool(t.replaces) for t in tensors)
        said = {
            "Planned": f"{function.size:,} B{' for each call' * function.is_called}",
            "Lower bound": f"{function.pressure:,} B",
            "Ratio": f"{function.ratio:.3f}",
            "Gaps and padding": f"{function.size - function.pressure:,} B",
            "Reuse": f"{counted(len(tensors), 'tensor')} of {apart:,} B, {in_place:,} in place",
        }
    preferred: dict[str, str] = {}
    for pool in function.pools:
        if preferred.setdefault(pool.info.memory, pool.name) != pool.name and pool.tensors:
            size = sum(each.size for each in pool.tensors)
            said[f"Spilled to {pool.name}"] = (
                f"{counted(len(pool.tensors), 'tensor')} of {size:,} B"
            )
    if function.unplanned:
        said["Left to the allocator"] = counted(len(function.unplanned), "tensor")
    return said
