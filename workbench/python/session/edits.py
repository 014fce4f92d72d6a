"""The history of a branch: the traces on the way to it, and what became of each pass."""

from dataclasses import dataclass
from typing import Any

from tensorglass.compiler.driver.plan_run import StepRef
from tensorglass.compiler.driver.tracing import Trace
from tensorglass.compiler.passes import Pass
from tensorglass.compiler.passes.infrastructure.base import as_pass
from tensorglass.compiler.passes.infrastructure.context import PassContext
from tensorglass.compiler.passes.memory.plan_memory import MemoryPlanner
from tensorglass.runtime.core.wording import counted


def lineage(trace: Trace) -> list[Trace]:
    """The root, and each branch on the way to this one."""
    traces = [trace]
    while parent := traces[-1].parent:
        traces.append(parent)
    return traces[::-1]


def describe_edit(trace: Trace) -> str:
    """Such as "without FuseOps"."""
    if not trace.edit or not trace.parent:
        return "original"
    parent = trace.parent

    def name(step: StepRef) -> str:
        return parent.pass_at(step).info.name

    def place(after: StepRef | None) -> str:
        return "first" if after is None else f"after {name(after)}"

    match trace.edit.method, trace.edit.args:
        case "without", (step,):
            return f"without {step if isinstance(step, str) else name(step)}"
        case "moving", (step, after):
            return f"{name(step)} moved {place(after)}"
        case "inserting", (new_pass, after):
            return f"with {as_pass(new_pass).info.name} {place(after)}"
        case "editing", (_, after):
            return f"IR edited {place(after)}"
        case "placing", (names, device):
            shown = [name.removeprefix("main/") for name in names]
            return f"{', '.join(shown) if len(shown) < 3 else f'{len(shown)} values'} on {device}"
        case "replanning", (caps, algorithm, _):
            capped = (
                f"{pool} uncapped" if cap is None else f"{pool} capped at {cap:,} B"
                for pool, cap in (caps or {}).items()
            )
            return ", ".join([*capped, *([algorithm] if algorithm else [])]) or "memory replanned"
        case "applying", (records,):
            return f"{counted(len(records), 'kernel')} tuned"
        case "forbidding_fusion", (value,):
            return f"{value} not fused"
        case "allowing_fusion", (value,):
            return f"{value} may fuse"
    return trace.edit.method


def changed_options(context: PassContext) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arguments of a context that are not the defaults: the plain ones, and the config."""
    usual = PassContext()
    options = {
        name: getattr(context, name)
        for name in ("opt_level", "required", "disabled")
        if getattr(context, name) != getattr(usual, name)
    }
    config = {key: value for key, value in context.config.items() if value is not usual.config[key]}
    return options, config


@dataclass(eq=False)
class Entry:
    """A pass of a branch, or one that an edit has left out."""

    pass_: Pass
    change: str = ""  # "inserted" or "moved"
    removed_by: Trace | None = None


def entries_of(trace: Trace) -> list[Entry]:
    """The passes in order, found by replaying the edits. Those not removed are `trace.plan`."""
    root, *branches = lineage(trace)
    entries = [Entry(each) for each, _ in root.plan]
    for branch in branches:
        _replay(branch, entries)
    return entries


def _replay(branch: Trace, entries: list[Entry]) -> None:
    assert branch.parent and branch.edit
    parent = branch.parent
    live = [entry for entry in entries if not entry.removed_by]

    def index_after(step: StepRef | None) -> int:
        return 0 if step is None else entries.index(live[parent.position_of(step)]) + 1

    def added_at(position: int) -> list[Pass]:
        return [each for each, _ in branch.plan[position:][: len(branch.plan) - len(live)]]

    match branch.edit.method, branch.edit.args:
        case "without", (step,):
            for position in parent.positions_of(step):
                live[position].removed_by = branch
        case "moving", (step, after):
            old = live[parent.position_of(step)]
            entries.insert(index_after(after), Entry(old.pass_, old.change or "moved"))
            entries.remove(old)
        case "placing" | "applying" as method, _:
            first = parent.placing_position if method == "placing" else parent.scheduling_position
            start = entries.index(live[first])
            entries[start:start] = [Entry(each, "inserted") for each in added_at(first)]
        case "replanning", _:
            position = parent.planning_position
            planner = Entry(branch.plan[position][0])
            entries.insert(entries.index(live[position]), planner)
            entries[:] = [
                each
                for each in entries
                if each is planner or not isinstance(each.pass_, MemoryPlanner)
            ]
        case "inserting" | "editing", (_, after):
            first = 0 if after is None else parent.position_of(after) + 1
            added, start = added_at(first), index_after(after)
            gap = entries[start : entries.index(live[first])]
            if restored := [entry for entry in gap if [entry.pass_] == added]:
                restored[0].removed_by = None
            else:
                entries[start:start] = [Entry(each, "inserted") for each in added]
