"""One function's graph after one step, with all that is known about it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache, partial

from tensorglass.compiler.diagnostics.report import Remark
from tensorglass.compiler.driver.tracing import Trace
from tensorglass.compiler.ir.graph import GraphFunction
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.passes.fusion.fuse_ops import UNFUSED
from tensorglass.runtime.core.errors import UnknownNameError
from tensorglass.workbench.session.session import Session
from tensorglass.workbench.views.graph.changes import overlay
from tensorglass.workbench.views.graph.groups import Tree
from tensorglass.workbench.views.graph.nodes import connect, nodes_in, units_of
from tensorglass.workbench.views.graph.places import Places
from tensorglass.workbench.views.graph.scene import overview_of

KEPT_SNAPSHOTS = 8  # one of 10,000 operators takes megabytes


@dataclass
class Snapshot:
    function: str
    functions: list[str]  # all that could be drawn at this step
    tree: Tree
    overview: set[str]
    fusion: dict[str, Remark] | None  # by the name of the value; None until FuseOps has run
    forbidden: tuple[str, ...]


def snapshot_of(session: Session, branch: int, step: int, function: str | None) -> Snapshot:
    """A name that is not a graph function's, such as a kernel's, stands for the entry point."""
    trace = session.trace(branch)
    done = max(0, min(step + 1, len(trace.steps)))
    functions = _drawable(session.module(branch, done - 1))
    name = function if function is not None and function in functions else functions[0]
    return session.remember("graph", _snapshots)(trace, done, name)


def _drawable(module: IRModule) -> list[str]:
    names = [graph.name for graph in module.graphs if not graph.is_fused or graph.name == "main"]
    if not names:
        raise UnknownNameError("No graph function is left at this step.", remedy="Step back.")
    return sorted(names, key=lambda name: name != "main")


def _snapshots() -> Callable[[Trace, int, str], Snapshot]:
    return lru_cache(KEPT_SNAPSHOTS)(partial(_snapshot, cache(_plan)))


def _snapshot(
    plan: Callable[[IRModule, str], tuple[Places, set[str]]], trace: Trace, done: int, name: str
) -> Snapshot:
    steps = trace.steps[:done]
    history = [trace.source, *(step.after for step in steps)]
    earliest = next(m for m in history if isinstance(m.functions.get(name), GraphFunction))
    places, overview = plan(earliest, name)
    units = units_of(history, name)
    connect(units)
    if steps and steps[-1].before is not steps[-1].after:
        units = overlay(units_of(history[:-1], name), units)
    fusions = [step for step in steps if step.name == "FuseOps"]
    remarks = (each for step in fusions for each in step.remarks if each.topic == "fusion")
    return Snapshot(
        name,
        _drawable(history[-1]),
        Tree(units, places),
        overview,
        {each.subject: each for each in remarks} if fusions else None,
        tuple(trace.context.config[UNFUSED]),
    )


def _plan(module: IRModule, name: str) -> tuple[Places, set[str]]:
    """What all steps have in common: the operators' places, and the groups that start open."""
    units = units_of([module], name)
    places = Places([node.binding for node in nodes_in(units) if node.binding])
    return places, overview_of(Tree(units, places)) if places.has_modules else set()
