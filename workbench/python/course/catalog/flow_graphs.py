"""Control-flow graphs as plain data, for the exercises of lessons 4 and 7."""

from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tensorglass.workbench.course.base import Exercise
from tensorglass.workbench.course.stable_text import stable_text

ENTRY = "entry"

Statement = tuple[str | None, tuple[str, ...]]  # the variable that it writes, and those it reads


@dataclass(frozen=True)
class FlowGraph:
    """The entry reaches every block, and no edge leads back to it."""

    statements: dict[str, list[Statement]]
    successors: dict[str, list[str]]

    def __str__(self) -> str:
        lines = []
        for block, following in self.successors.items():
            lines.append(f"{block}:")
            for written, read in self.statements[block]:
                call = f"{written} = f" if written else "use"
                lines.append(f"    {call}({', '.join(read)})")
            lines.append(f"    go to {' or '.join(following)}" if following else "    return")
        return "\n".join(lines)

    def paths(
        self, starts: Iterable[str], dead_ends: Container[str | None] = ()
    ) -> dict[str, list[str]]:
        """A shortest path to each block that can be reached. No path leaves a dead end."""
        paths = {start: [start] for start in starts}
        queue = list(paths)
        for block in queue:
            for successor in () if block in dead_ends else self.successors[block]:
                if successor not in paths:
                    paths[successor] = [*paths[block], successor]
                    queue.append(successor)
        return paths

    def writers_of(self, variable: str) -> list[str]:
        blocks = self.statements.items()
        return [name for name, body in blocks if any(written == variable for written, _ in body)]

    def pruned(self) -> "FlowGraph":
        """Without the blocks that cannot be reached, and with no edge twice."""
        reached = self.paths([ENTRY])
        kept = [block for block in self.successors if block in reached]
        return FlowGraph(
            {block: self.statements[block] for block in kept},
            {block: list(dict.fromkeys(self.successors[block])) for block in kept},
        )


class FlowExercise(Exercise):
    """Its cases are flow graphs, which lose blocks, edges and statements as they shrink."""

    def smaller(self, case: FlowGraph) -> Iterator[FlowGraph]:
        for block, following in case.successors.items():
            if block != ENTRY:
                yield _bypassing(case, block)
            for successor in following:
                others = [each for each in following if each != successor]
                yield replace(case, successors=case.successors | {block: others}).pruned()
        for block, body in case.statements.items():
            for position in range(len(body)):
                rest = body[:position] + body[position + 1 :]
                yield replace(case, statements=case.statements | {block: rest})

    def describe(self, case: FlowGraph, result: Any) -> dict[str, str]:
        shown = {"Control-flow graph": str(case)}
        if isinstance(result, dict):
            rows = (f"{block}: {stable_text(facts)}" for block, facts in result.items())
            return shown | {"Your result": "\n".join(rows)}
        return shown if result is None else shown | {"Your result": stable_text(result)}


def _bypassing(graph: FlowGraph, block: str) -> FlowGraph:
    onward = [each for each in graph.successors[block] if each != block]
    successors = {
        source: [new for old in following for new in (onward if old == block else [old])]
        for source, following in graph.successors.items()
    }
    return replace(graph, successors=successors).pruned()


def set_fault(result: Any, allowed: Iterable[object], noun: str, place: str = "") -> str | None:
    """Why a result, or a part of one, is not a set of such things."""
    subject = f"`result{place}`"
    if not isinstance(result, set | frozenset):
        return f"{subject} must be a set, but is a {type(result).__name__}."
    strangers = sorted(map(repr, result.difference(allowed)))
    return f"{subject} holds `{strangers[0]}`, which is not {noun} here." if strangers else None


def table_fault(graph: FlowGraph, result: Any, allowed: set[str], noun: str) -> str | None:
    """Why a result is not a dictionary with such a set for each block."""
    if not isinstance(result, dict):
        return f"The answer must be a dictionary, but is a {type(result).__name__}."
    for block in graph.successors:
        if block not in result:
            return f"The answer has nothing for the block `{block}`."
        if fault := set_fault(result[block], allowed, noun, f"[{block!r}]"):
            return fault
    return None


def route(path: Iterable[str]) -> str:
    return f"`{' -> '.join(path)}`"


def random_edges(random: np.random.Generator) -> dict[str, list[str]]:
    """Any block may jump to any other, so a loop can have several ways in."""
    blocks = [ENTRY, *(f"b{number}" for number in random.permutation(random.integers(5, 10)))]
    successors: dict[str, list[str]] = {block: [] for block in blocks}
    for position, block in enumerate(blocks[1:], start=1):
        successors[str(random.choice(blocks[max(position - 2, 0) : position]))].append(block)
    for block in blocks[:-1]:
        target = str(random.choice(blocks[1:]))
        if len(successors[block]) < 2 and target not in successors[block]:
            successors[block].append(target)
    # By name, which says nothing of the order in which they run.
    return {block: successors[block] for block in [ENTRY, *sorted(blocks[1:])]}
