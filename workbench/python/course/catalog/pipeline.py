"""The exercises of lesson 1: reading a graph function, and writing a first kernel."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from tensorglass.compiler.arith.dims import Dim
from tensorglass.compiler.driver.checking.cases import Case
from tensorglass.compiler.ir.builder import as_module
from tensorglass.compiler.ir.equality import structural_equal
from tensorglass.compiler.ir.graph import GraphFunction
from tensorglass.compiler.ir.loops import Allocate, walk
from tensorglass.compiler.ir.module import IRModule, main_of
from tensorglass.compiler.ir.operator import Operator
from tensorglass.compiler.text.parser import parse
from tensorglass.runtime.core.dtypes import Array
from tensorglass.runtime.core.errors import Error
from tensorglass.workbench.course.kinds.analyses import AnalysisExercise
from tensorglass.workbench.course.kinds.programs import ProgramExercise, difference, values_shown
from tensorglass.workbench.course.random_graphs import random_graph

_MODELS = (
    """
    @graph
    def main(x: f32[8]):
        scaled = x * 2.0
        shifted = scaled - 3.0
        y = relu(shifted)
        return y
    """,
    """
    @graph
    def main(x: f32[2, 8], w: f32[8, 4], bias: f32[4], v: f32[4, 3]):
        first = x @ w
        shifted = first + bias
        hidden = relu(shifted)
        second = hidden @ v
        y = relu(second)
        return y
    """,
    """
    @graph
    def main(x: f32[4, 8]):
        squares = x * x
        lengths = sqrt(sum(squares, axes=1, keepdims=True))
        return x / lengths, lengths * lengths
    """,
    """
    @graph
    def main(x: f32[6], limit: f32[6]):
        is_small = less(x, limit)
        wide = cast(where(is_small, x, limit), dtype="f64")
        return sum(wide), cast(is_small, dtype="i8")
    """,
)


def _calls_by_operator(function: GraphFunction) -> Counter[str]:
    return Counter(binding.op.name for binding in function.bindings)


count_operators = AnalysisExercise(
    "pipeline.count_operators",
    cases=_MODELS,
    generate=random_graph,
    generated=4,
    expected=_calls_by_operator,
    hints=(
        "Loop over `function.bindings`. Each binding is one call.",
        "The name of a binding's operator is `binding.op.name`. It may occur several times.",
        "`counts.get(name, 0)` is the count so far, even for a name that is new.",
    ),
)


def _bytes_moved(function: GraphFunction) -> Dim:
    """Counted tensor by tensor: a write by its producer, and a read by each of its consumers."""
    moves = Counter(list(function.producers()))
    moves.update({operand: len(users) for operand, users in function.consumers().items()})
    return sum(times * operand.type.nbytes for operand, times in moves.items())


eager_traffic = AnalysisExercise(
    "pipeline.eager_traffic",
    cases=_MODELS,
    generate=partial(random_graph, constants=0.3),
    generated=4,
    expected=_bytes_moved,
    points=2,
    hints=(
        "For each binding, add the bytes that it reads to the bytes that it writes.",
        "`binding.result.type.nbytes` is what it writes. Its arguments may have other sizes.",
        "`set(binding.args)` holds each argument once, however often the call names it.",
    ),
)


class _HandWrittenKernel(ProgramExercise):
    """The answer returns the text of one kernel, which must do the whole program's work."""

    def attempt(self, answer: Any, case: Case) -> Any:
        return answer()

    def do_nothing(self, case: Case) -> str:
        return str(case.module)

    def validity(self, case: Case, result: Any) -> str | None:
        if not isinstance(result, str):
            return f"The answer must be a kernel's text, but is a {type(result).__name__}."
        try:
            main_of(_module_of(result))
        except Error as error:
            return str(error)
        return None

    def equivalence(self, case: Case, result: str) -> str | None:
        return difference(case, _module_of(result))

    def goal(self, case: Case, result: str) -> str | None:
        module = _module_of(result)
        calls = [binding.op for function in module.graphs for binding in function.bindings]
        if len(calls) != 1 or isinstance(calls[0], Operator):
            names = ", ".join(op.name for op in calls)
            return f"One kernel of your own must do all the work, but the program calls {names}."
        for statement in (each for kernel in module.kernels for each in walk(kernel.body)):
            if isinstance(statement, Allocate) and statement.buffer.size != 1:
                return f"The kernel still stores an intermediate, in `{statement.buffer.name}`."
        return None

    def smaller(self, case: Case) -> Iterator[Case]:
        """The kernel is written for this one program, so only the inputs can shrink."""
        ideas = super().smaller(case)
        return (idea for idea in ideas if structural_equal(idea.module, case.module))

    def describe(self, case: Case, result: Any) -> dict[str, str]:
        return {} if self.validity(case, result) else values_shown(case, _module_of(result))


def _module_of(text: str) -> IRModule:
    module = parse(text, source_name="your kernel")
    return as_module(module.kernels[0]) if module.kernels and not module.graphs else module


_DISTANCES = """
    @graph
    def main(points: f32[rows, columns], centre: f32[columns]):
        difference = points - centre
        squares = difference * difference
        distances = sum(squares, axes=1)
        return distances
"""


def _random_points(random: np.random.Generator) -> tuple[str, tuple[Array, Array]]:
    """Whole numbers, so that a counterexample is easy to work by hand."""
    rows, columns = random.integers(2, 8, size=2)
    points, centre = random.integers(1, 10, (rows, columns)), random.integers(-3, 0, columns)
    return _DISTANCES, (points.astype(np.float32), centre.astype(np.float32))


distance_kernel = _HandWrittenKernel(
    "pipeline.distance_kernel",
    cases=[(_DISTANCES, (np.array([[4, 6], [1, 2], [0, 5]], "f4"), np.array([1, 2], "f4")))],
    generate=_random_points,
    generated=4,
    points=3,
    hints=(
        "Write the formula for one distance first. Over which index does it sum?",
        "Inside the loop over rows, you need a loop over `range(columns)` that adds to `total`.",
        "One term of the sum is the square of `points[i, k] - centre[k]`.",
    ),
)
