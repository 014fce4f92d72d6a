"""Liveness and useless assignments in a flow graph, judged by searching for paths.

No equations are solved here. A path that proves a fact also explains it to the student.
"""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

import numpy as np

from tensorglass.workbench.course.catalog.flow_graphs import (
    FlowExercise,
    FlowGraph,
    Statement,
    random_edges,
    route,
    set_fault,
    table_fault,
)
from tensorglass.workbench.course.catalog.kernel_flow import flow_of_loops

Point = tuple[str, int]  # a block, and the position of a statement in it


def random_program(random: np.random.Generator) -> FlowGraph:
    def statement() -> Statement:
        written, *read = (str(name) for name in random.choice(list("pqrs"), random.integers(2, 4)))
        if random.random() < 0.2:
            return None, (written,)
        return written, tuple(dict.fromkeys(read[: random.integers(3)]))

    successors = random_edges(random)
    bodies = {block: [statement() for _ in range(random.integers(1, 3))] for block in successors}
    return FlowGraph(bodies, successors)


def _readers(graph: FlowGraph, variable: str, start: Point) -> Iterator[tuple[Point, list[str]]]:
    """The statements that may read what a variable holds at `start`, each with a path to it."""
    queue, seen = [(start, [start[0]])], {start}
    for (block, first), path in queue:
        for position, (written, read) in enumerate(graph.statements[block][first:], start=first):
            if variable in read:
                yield (block, position), path
            if written == variable:
                break
        else:
            onward = [(each, 0) for each in graph.successors[block] if (each, 0) not in seen]
            seen.update(onward)
            queue += [(point, [*path, point[0]]) for point in onward]


class _ProgramExercise(FlowExercise):
    def prepare(self, given: str | FlowGraph) -> FlowGraph:
        return flow_of_loops(given) if isinstance(given, str) else given

    def attempt(self, answer: Any, case: FlowGraph) -> Any:
        return answer(deepcopy(case.statements), deepcopy(case.successors))


class LiveVariables(_ProgramExercise):
    def do_nothing(self, case: FlowGraph) -> dict[str, set[str]]:
        read = {name for body in case.statements.values() for _, names in body for name in names}
        return dict.fromkeys(case.successors, read)

    def validity(self, case: FlowGraph, result: Any) -> str | None:
        return table_fault(case, result, _variables(case), "a variable")

    def equivalence(self, case: FlowGraph, result: dict[str, set[str]]) -> str | None:
        for block in case.successors:
            for variable in sorted(_variables(case) - result[block]):
                for _, path in _readers(case, variable, (block, 0)):
                    return (
                        f"You call `{variable}` dead at the top of `{block}`, "
                        f"but the path {route(path)} reads it before writing it."
                    )
        return None

    def goal(self, case: FlowGraph, result: dict[str, set[str]]) -> str | None:
        for block in case.successors:
            for variable in sorted(result[block]):
                if not any(_readers(case, variable, (block, 0))):
                    return (
                        f"You call `{variable}` live at the top of `{block}`, "
                        "but no path from there reads it before writing it."
                    )
        return None


def _variables(graph: FlowGraph) -> set[str]:
    statements = (each for body in graph.statements.values() for each in body)
    return {name for written, read in statements for name in (written, *read) if name}


class UselessAssignments(_ProgramExercise):
    def do_nothing(self, case: FlowGraph) -> set[Point]:
        return set()

    def validity(self, case: FlowGraph, result: Any) -> str | None:
        return set_fault(result, _points(case), "the block and position of a statement")

    def equivalence(self, case: FlowGraph, result: set[Point]) -> str | None:
        for point in sorted(result):
            if chain := _chain_to_a_use(case, point):
                reason = f"its value can reach a test or a store, by {route(map(str, chain))}"
                if len(chain) == 1:
                    reason = "it is a test or a store"
                return f"You call `{point}` useless, but {reason}."
        return None

    def goal(self, case: FlowGraph, result: set[Point]) -> str | None:
        for point in _points(case):
            if point not in result and not _chain_to_a_use(case, point):
                return f"You keep `{point}`, but its value never reaches a test or a store."
        return None


def _points(graph: FlowGraph) -> list[Point]:
    return [(block, at) for block, body in graph.statements.items() for at in range(len(body))]


def _chain_to_a_use(graph: FlowGraph, start: Point) -> list[Point]:
    """Statements that each may read the one before, ending in one that writes no variable."""
    queue, seen = [[start]], {start}
    for chain in queue:
        block, position = chain[-1]
        written, _ = graph.statements[block][position]
        if written is None:
            return chain
        for reader, _ in _readers(graph, written, (block, position + 1)):
            if reader not in seen:
                seen.add(reader)
                queue.append([*chain, reader])
    return []
