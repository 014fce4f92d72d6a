"""What a user's own algorithm is given, and what it must return."""

import reprlib
from collections.abc import Callable, Mapping, Sequence

from tensorglass.compiler.packing.arguments import whole_number
from tensorglass.compiler.packing.conflicts import ConflictGraph
from tensorglass.compiler.packing.problem import Placement, Plan, Problem
from tensorglass.runtime.core.errors import BadTypeError
from tensorglass.runtime.core.once import cached_property


class BufferInfo:
    """A buffer, with all that an algorithm must know to place it."""

    def __init__(self, problem: Problem, graph: ConflictGraph, index: int) -> None:
        buffer = problem.buffers[index]
        self.name, self.size = buffer.name, buffer.size
        self.lower, self.upper = buffer.lower, buffer.upper
        self.pools = problem.candidates_of(buffer)
        self.candidates = tuple(pool.name for pool in self.pools)
        # Alignments are powers of two, so the largest satisfies all.
        self.alignment = max(buffer.alignment, *(pool.alignment for pool in self.pools))
        self._problem, self._graph, self._index = problem, graph, index

    @cached_property
    def conflicts(self) -> tuple[str, ...]:
        neighbours = self._graph.neighbours(self._index)
        return tuple(self._problem.buffers[other].name for other in neighbours)

    def __repr__(self) -> str:
        return f"<buffer {self.name!r}: {self.size} bytes over [{self.lower}, {self.upper})>"


Packer = Callable[[list[BufferInfo], int], Mapping[str, Placement]]


def run_packer(name: str, packer: Packer, problem: Problem) -> Plan:
    graph = ConflictGraph(problem)
    buffers = [BufferInfo(problem, graph, index) for index in range(len(problem.buffers))]
    answer = packer(buffers, problem.pressure)
    remedy = "Return a dict that maps each buffer's name to (pool name, offset)."
    if not isinstance(answer, Mapping):
        raise BadTypeError(f"The algorithm {name!r} returned {reprlib.repr(answer)}.", "", remedy)
    placements = []
    for buffer in problem.buffers:
        match answer.get(buffer.name):
            case Sequence() as pair if len(pair) == 2 and isinstance(pair[0], str):
                what = f"The offset that algorithm {name!r} gave buffer {buffer.name!r}"
                placements.append((pair[0], whole_number(pair[1], what)))
            case other:
                given = "no place" if other is None else f"the place {reprlib.repr(other)}"
                cause = f"The algorithm {name!r} gave buffer {buffer.name!r} {given}."
                raise BadTypeError(cause, remedy=remedy)
    return Plan.of(problem, placements)
