"""Dominators and phis, judged by their definitions: close a block, and see what is cut off."""

from copy import deepcopy
from typing import Any

import numpy as np

from tensorglass.workbench.course.catalog.flow_graphs import (
    ENTRY,
    FlowExercise,
    FlowGraph,
    random_edges,
    route,
    set_fault,
    table_fault,
)
from tensorglass.workbench.course.catalog.kernel_flow import flow_of_llvm

_VARIABLE = "total"


def random_assignments(random: np.random.Generator) -> FlowGraph:
    successors = random_edges(random)
    assigned = {ENTRY, *random.choice(list(successors)[1:], random.integers(1, 3))}
    return FlowGraph(
        {each: [(_VARIABLE, ())] * (each in assigned) for each in successors}, successors
    )


class _LlvmFlowExercise(FlowExercise):
    def prepare(self, given: str | FlowGraph) -> FlowGraph:
        return flow_of_llvm(given, _VARIABLE) if isinstance(given, str) else given


class Dominators(_LlvmFlowExercise):
    def attempt(self, answer: Any, case: FlowGraph) -> Any:
        return answer(deepcopy(case.successors))

    def do_nothing(self, case: FlowGraph) -> dict[str, set[str]]:
        return {block: {block} for block in case.successors}

    def validity(self, case: FlowGraph, result: Any) -> str | None:
        return table_fault(case, result, set(case.successors), "a block")

    def equivalence(self, case: FlowGraph, result: dict[str, set[str]]) -> str | None:
        for gate in case.successors:
            for block, path in _paths_round(case, gate).items():
                if gate in result[block]:
                    return f"`{gate}` does not dominate `{block}`: {route(path)} avoids it."
        return None

    def goal(self, case: FlowGraph, result: dict[str, set[str]]) -> str | None:
        for gate in case.successors:
            reached = _paths_round(case, gate)
            for block in case.successors:
                if block not in reached and gate not in result[block]:
                    return f"Every path to `{block}` goes through `{gate}`, which you leave out."
        return None


def _paths_round(graph: FlowGraph, gate: str) -> dict[str, list[str]]:
    return {end: path for end, path in graph.paths([ENTRY], [gate]).items() if end != gate}


class PhiPlacement(_LlvmFlowExercise):
    def attempt(self, answer: Any, case: FlowGraph) -> Any:
        return answer(deepcopy(case.successors), set(_assigned(case)))

    def do_nothing(self, case: FlowGraph) -> set[str]:
        edges = [each for following in case.successors.values() for each in following]
        return {block for block in edges if edges.count(block) > 1}

    def validity(self, case: FlowGraph, result: Any) -> str | None:
        return set_fault(result, case.successors, "a block")

    def equivalence(self, case: FlowGraph, result: set[str]) -> str | None:
        sources = sorted({*_assigned(case), *result})
        reached = {each: case.paths(case.successors[each], sources) for each in sources}
        clashes = []
        for block in (each for each in case.successors if each not in result):
            paths = [[each, *reached[each][block]] for each in sources if block in reached[each]]
            clashes += [paths[:2]] * (len(paths) > 1)
        if not clashes:
            return None
        # The shortest paths end where the values first meet.
        first, second = min(clashes, key=lambda pair: len(pair[0]) + len(pair[1]))
        return (
            f"`{first[-1]}` has no phi, but gets one value by {route(first)} "
            f"and another by {route(second)}."
        )

    def goal(self, case: FlowGraph, result: set[str]) -> str | None:
        """Two values can arrive by separate paths, unless some block stands in the way of all."""
        if ENTRY in result:
            return "The entry needs no phi, since no edge leads to it."
        for gate in case.successors:
            others = [each for each in _assigned(case) if each != gate]
            starts = [successor for each in others for successor in case.successors[each]]
            for block in sorted(result.difference(case.paths(starts, [gate]))):
                return f"`{block}` needs no phi: it always gets the value that leaves `{gate}`."
        return None

    def describe(self, case: FlowGraph, result: Any) -> dict[str, str]:
        return {"Assigned in": ", ".join(_assigned(case))} | super().describe(case, result)


def _assigned(graph: FlowGraph) -> list[str]:
    return list(dict.fromkeys([ENTRY, *graph.writers_of(_VARIABLE)]))
