"""The passes of a branch, and those that could be added to it."""

from dataclasses import fields, is_dataclass, replace

from tensorglass.compiler import passes
from tensorglass.compiler.driver.tracing import Trace
from tensorglass.compiler.passes.infrastructure.base import Pass, as_pass
from tensorglass.compiler.passes.infrastructure.registry import (
    find_pass,
    suggest_pass,
    users_passes,
)
from tensorglass.compiler.target import Targets
from tensorglass.runtime.core.errors import Error, UnknownNameError
from tensorglass.workbench.session.edits import entries_of
from tensorglass.workbench.session.session import Session
from tensorglass.workbench.views.registry import JSON

# Why code generation cannot do without each essential pass.
_NEEDED_BECAUSE = {
    "PlanDevices": "it turns annotations into copies, and gives each kernel its target",
    "InlineFunctions": "fusion and memory planning see one function at a time",
    "WidenHalves": "a sum that is kept in halves soon stops growing",
    "Decompose": "composite operators have no formula to make a kernel from",
    "InsertChecks": "an index out of range would crash native code",
    "LowerOperators": "it makes the kernels",
    "FlattenBuffers": "native code addresses memory by one index",
    "GenerateCode": "it makes the executable",
}


def plan(session: Session, branch: int) -> JSON:
    trace = session.trace(branch)
    live = enumerate(steps for _, steps in trace.plan)
    rows = []
    for entry in entries_of(trace):
        info = entry.pass_.info
        reason = _NEEDED_BECAUSE.get(info.name, "code generation depends on it")
        run = {"status": "off"} if entry.removed_by else _run(trace, *next(live))
        essential = reason if info.is_essential else None
        rows.append({"name": info.name, "change": entry.change, "essential": essential, **run})
    fusions = [
        remark.subject
        for step in trace.steps
        for remark in step.remarks
        if remark.topic == "fusion" and remark.is_taken
    ]
    return {"rows": rows, "fused": list(dict.fromkeys(fusions))}


def _run(trace: Trace, position: int, steps: range) -> JSON:
    """How a pass fared. `step` is its last step, by which the other requests know it."""
    if trace.failure and position == trace.position_of(len(trace.steps)):
        return {"status": "failed", "step": len(trace.steps)}
    if not steps:
        return {"status": "not run"}
    status = "reused" if steps[-1] < trace.reused_steps else "rerun" if trace.parent else "run"
    return {
        "status": status,
        "step": steps[-1],
        "seconds": sum(trace.steps[i].seconds for i in steps),
    }


def insertable(session: Session) -> JSON:
    """The user's passes, each with the reason why it cannot be used as it is, and the built-in."""
    users: list[JSON] = []
    for name, candidate in users_passes().items():
        try:
            as_pass(candidate)
        except Error:
            users.append({"name": name, "problem": "needs arguments"})
        else:
            users.append({"name": name, "problem": None})
    return {
        "users": users,
        "builtin": sorted(filter(_is_builtin, passes.__all__)),
    }


def pass_named(name: str, targets: Targets, is_builtin: bool) -> Pass:
    if not is_builtin and name in users_passes():
        return as_pass(users_passes()[name])
    if not _is_builtin(name):
        raise UnknownNameError(f"No pass is called {name!r}.", remedy=suggest_pass(name))
    found = as_pass(find_pass(name))
    if is_dataclass(found) and any(field.name == "target" for field in fields(found)):
        return replace(found, target=targets if name == "PlanDevices" else targets.host)
    return found


def _is_builtin(name: str) -> bool:
    return name in passes.__all__ and find_pass(name) is getattr(passes, name)
