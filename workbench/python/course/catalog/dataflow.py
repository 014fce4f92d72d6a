"""The exercises of lesson 4: dataflow analysis and liveness."""

from itertools import product
from typing import Any

import numpy as np

from tensorglass.compiler.driver.checking.cases import Case
from tensorglass.compiler.ir.graph import GraphFunction
from tensorglass.compiler.ir.operator import OPERATORS
from tensorglass.workbench.course.catalog.kernel_flow import KERNELS
from tensorglass.workbench.course.catalog.variables import (
    LiveVariables,
    UselessAssignments,
    random_program,
)
from tensorglass.workbench.course.kinds.analyses import AnalysisExercise
from tensorglass.workbench.course.random_graphs import random_graph


def _made_earlier_and_read_later(function: GraphFunction) -> list[set[str]]:
    values = [*function.params, *(binding.result for binding in function.bindings)]
    live = []
    for done in range(1, len(function.bindings) + 1):
        later = [arg for binding in function.bindings[done:] for arg in binding.args]
        earlier = values[: len(function.params) + done]
        live.append({each.name for each in earlier if each in [*later, *function.results]})
    return live


def _covers(claimed: Any, true: set[str]) -> bool:
    return isinstance(claimed, set) and claimed >= true


live_values = AnalysisExercise(
    "dataflow.live_values",
    expected=_made_earlier_and_read_later,
    is_safe=lambda result, right: len(result) == len(right) and all(map(_covers, result, right)),
    cases=[
        """
        @graph
        def main(x: f32[4], y: f32[4]):
            a = exp(x)
            b = add(a, y)
            c = tanh(b)
            d = multiply(a, c)
            return d
        """,
        """
        @graph
        def main(x: f32[4], y: f32[4], unused: f32[4]):
            a = multiply(x, 2.0)
            b = add(a, a)
            dead = subtract(b, x)
            c = relu(b)
            return a, c, y
        """,
    ],
    generate=lambda random: random_graph(random, constants=0.2, results=2),
    generated=6,
    hints=(
        "Start from the names of the results, and walk over the bindings in reverse.",
        "At each binding, first record the current set. Only then step over the binding.",
        "The step is `live = (live - {result}) | arguments`. That makes a new set, so those "
        "that you have recorded do not change.",
    ),
)

# With two sizes of each sign, a sum or a difference shows every sign that it can have.
_SAMPLES = {"-": [-2.0, -1.0], "+": [1.0, 2.0]}
_SIGNED = ("abs", "relu", "exp", "negative", "tanh", "add", "subtract", "multiply")


def _signs_by_trial(function: GraphFunction) -> dict[str, set[str]]:
    """There are no rules here: each operator is run on numbers with the signs that it may get."""
    signs = {each.name: set(_SAMPLES) for each in function.params}
    for binding in function.bindings:
        names = list(dict.fromkeys(arg.name for arg in binding.args))
        samples = [[0.0, *(x for sign in signs[name] for x in _SAMPLES[sign])] for name in names]
        columns = dict(zip(names, np.array(list(product(*samples))).T, strict=True))
        compute = OPERATORS[binding.op.name].reference
        assert compute is not None
        results = compute(*(columns[arg.name] for arg in binding.args))
        signs[binding.result.name] = {"-" if each < 0 else "+" for each in results if each}
    return signs


class _SignExercise(AnalysisExercise):
    def do_nothing(self, case: Case) -> dict[str, set[str]]:
        return {each.name: set(_SAMPLES) for each in (*case.main.params, *case.main.producers())}


signs = _SignExercise(
    "dataflow.signs",
    expected=_signs_by_trial,
    is_safe=lambda result, right: all(_covers(result.get(name), right[name]) for name in right),
    cases=[
        """
        @graph
        def main(x: f32[4], y: f32[4]):
            a = exp(x)
            b = abs(y)
            c = negative(b)
            d = subtract(a, c)
            e = subtract(a, b)
            f = multiply(a, c)
            g = tanh(f)
            h = add(c, g)
            return d, e, h
        """,
        """
        @graph
        def main(x: f32[4], y: f32[4]):
            a = multiply(x, x)
            b = negative(a)
            c = maximum(y, a)
            d = minimum(y, a)
            e = maximum(y, b)
            f = minimum(y, b)
            g = multiply(b, f)
            return c, d, e, g
        """,
        """
        @graph
        def main(x: f32[4], y: f32[4]):
            a = subtract(x, x)
            b = multiply(a, y)
            c = abs(b)
            d = exp(c)
            e = negative(d)
            f = relu(e)
            g = maximum(f, y)
            return g
        """,
    ],
    generate=lambda random: random_graph(random, (*_SIGNED, "maximum", "minimum"), length=10),
    points=2,
    hints=(
        "Write one case for each operator. Start with those that have one argument.",
        "For two arguments, think of each pair of signs that they may have, and remember that "
        "either may be zero. What is `relu` of something that is never positive?",
        "A maximum may be positive if either argument may, but negative only if both may. "
        "A value times itself is never negative, and a value minus itself is zero.",
    ),
)

live_variables = LiveVariables(
    "dataflow.live_variables",
    cases=KERNELS,
    generate=random_program,
    points=3,
    hints=(
        "Start every set empty, and sweep over the blocks until a whole sweep changes nothing.",
        "For a block, take the union of its successors' sets. Then go through its statements "
        "from the last to the first.",
        "At each statement, remove what it writes before you add what it reads: "
        "`i = i + 1` needs the old `i`.",
    ),
)

useless_assignments = UselessAssignments(
    "dataflow.useless_assignments",
    cases=KERNELS,
    generate=random_program,
    points=3,
    hints=(
        "Liveness counts every read. Which reads should not count?",
        "Start from the guess that nothing is needed. A statement makes its operands needed "
        "only if it is useful itself.",
        "In the transfer function, skip a statement whose variable is not in the set. The "
        "statements that the last sweep skips are the useless ones; an earlier sweep skips more.",
    ),
)
