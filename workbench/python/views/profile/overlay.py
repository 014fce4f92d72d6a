"""Measured time, laid over the graph and the IR of any step.

Each call's time goes to one operator: the one in its kernel that has the most operations. An
earlier step has that operator under the same name, or else one with the same origin.
"""

from collections import defaultdict
from collections.abc import Sequence

from tensorglass.compiler.diagnostics.span import Span
from tensorglass.compiler.ir.graph import FunctionRef
from tensorglass.runtime.core.errors import BadValueError
from tensorglass.workbench.session.profiling.desk import desk_of
from tensorglass.workbench.session.session import Session
from tensorglass.workbench.views.graph.metrics import as_number, operations
from tensorglass.workbench.views.graph.nodes import Node, Unit, nodes_in, units_of
from tensorglass.workbench.views.profile.links import sites_of


def times_of(
    session: Session, branch: int, function: str, nodes: Sequence[Node]
) -> dict[Node, float]:
    """The microseconds of some step's operators, those hidden by fusion included."""
    profile = desk_of(session).profiles.get(branch)
    if profile is None:
        raise BadValueError("This branch has no profile.", remedy="Make one in the Profile view.")
    sites, by_value = sites_of(session, branch), defaultdict[str, float](float)
    for row in profile.rows:
        if (site := sites[row.site]).function == function:
            by_value[site.value] += row.duration_us
    by_name, by_origin = {node.name: node for node in nodes}, defaultdict[Span, list[Node]](list)
    for node in nodes:
        for span in node.origins:
            by_origin[span].append(node)
    times = defaultdict[Node, float](float)
    for value, anchor in _anchors(session, branch, function).items():
        named = by_name.get(anchor.name)
        alike = [node for span in anchor.origins for node in by_origin[span]]
        if named and (named in alike or not anchor.origins):
            times[named] += by_value[value]
        elif alike:
            times[_heaviest(alike)] += by_value[value]
    return times


def margin(session: Session, branch: int, step: int) -> dict[str, float]:
    """The microseconds of each line, by its node key, and of each callee, by its name."""
    times = defaultdict[str, float](float)
    for graph in session.module(branch, step).graphs:
        if graph.is_fused and graph.name != "main":
            continue
        units = _units(session, branch, step, graph.name)
        operators = [node for node in nodes_in(units) if node.binding]
        by_node = times_of(session, branch, graph.name, operators)
        for binding, unit in zip(graph.bindings, units[len(graph.params) :], strict=False):
            if time_us := sum(by_node.get(node, 0) for node in unit.nodes):
                times[f"{graph.name}/{binding.results[0].name}"] += time_us
                if isinstance(binding.op, FunctionRef):
                    times[binding.op.name] += time_us
    return times


def _anchors(session: Session, branch: int, function: str) -> dict[str, Node]:
    """The operator that stands for each call of the final program, by the call's result."""

    def find() -> dict[str, Node]:
        units = _units(session, branch, len(session.trace(branch).steps) - 1, function)
        return {u.nodes[-1].name: _heaviest(u.nodes) for u in units if u.nodes[-1].binding}

    return session.remember(("anchors", branch, function), find)


def _units(session: Session, branch: int, step: int, function: str) -> list[Unit]:
    trace = session.trace(branch)
    return units_of([trace.source, *(each.after for each in trace.steps[: step + 1])], function)


def _heaviest(nodes: Sequence[Node]) -> Node:
    """Among equals, the last."""
    if len(nodes) == 1:
        return nodes[0]
    return max(reversed(nodes), key=lambda node: as_number(operations(node)))
