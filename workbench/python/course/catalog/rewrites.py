"""The exercises of lesson 3: four passes that clean up a graph."""

from functools import partial

import numpy as np

from tensorglass.compiler import ops
from tensorglass.compiler.driver.checking.cases import Case, run_case
from tensorglass.compiler.driver.checking.faults import compare
from tensorglass.compiler.driver.checking.work import finish
from tensorglass.compiler.interpreter.kernels import concrete_shape
from tensorglass.compiler.ir.graph import Binding, GraphFunction
from tensorglass.compiler.ir.module import IRModule, main_of
from tensorglass.compiler.ir.operator import Operator
from tensorglass.compiler.ir.values import Constant
from tensorglass.compiler.passes.graph.eliminate_common_subexpr import EliminateCommonSubexpr
from tensorglass.compiler.passes.rewriting.describe import describe
from tensorglass.compiler.text.parser import parse
from tensorglass.runtime.core.dtypes import Array
from tensorglass.runtime.core.registry import register_func
from tensorglass.workbench.course.kinds.passes import PassExercise
from tensorglass.workbench.course.random_graphs import random_graph

_MOST_FOLDED = 64  # elements

_log: list[Array] = []


@register_func("course.log", override=True)
def _write_to_log(x: Array) -> Array:
    """The effect that the cases have."""
    _log.append(np.array(x))
    return np.array(x)


class _CleanUp(PassExercise):
    """What a program writes to the log is as much a part of its meaning as what it returns."""

    def equivalence(self, case: Case, result: IRModule) -> str | None:
        if difference := super().equivalence(case, result):
            return difference
        old, new = _logged(case), _logged(Case(result, case.inputs))
        if len(old) != len(new):
            return (
                f"An effect changed: the calls of `course.log` went from {len(old)} to {len(new)}."
            )
        if compare(new, old):
            return "An effect changed: `course.log` is given other values."
        return None


def _logged(case: Case) -> list[Array]:
    _log.clear()
    finish(run_case(case, ""))
    return list(_log)


def _pure_bindings(function: GraphFunction) -> list[Binding]:
    bindings = function.bindings
    return [each for each in bindings if isinstance(each.op, Operator) and not each.op.has_effects]


def _quoted(binding: Binding) -> str:
    return f"`{binding.result.name} = {describe(binding.results, [binding])}`"


def _no_true_rule_fits(before: IRModule, after: IRModule) -> str | None:
    main = main_of(after)
    negated = {each.result for each in main.bindings if each.op is ops.negative}
    for binding in main.bindings:
        if binding.op in (ops.abs, ops.add) and not negated.isdisjoint(binding.args):
            return f"A true rule still fits {_quoted(binding)}, whose argument is a negative."
        if binding.op is ops.multiply and _changes_nothing(binding):
            return f"A true rule still fits {_quoted(binding)}, which changes nothing."
    return _no_longer_than(before, after)


def _changes_nothing(product: Binding) -> bool:
    return any(
        isinstance(ones, Constant) and np.all(ones.data == 1) and x.type == product.result.type
        for x, ones in (product.args, product.args[::-1])
    )


def _no_longer_than(enough: IRModule, after: IRModule) -> str | None:
    """Waste that is hidden behind new bindings is still there."""
    most, count = len(main_of(enough).bindings), len(main_of(after).bindings)
    return f"The function has {count} bindings, where {most} would do." if count > most else None


true_rules = PassExercise(
    "rewrites.true_rules",
    cases=[
        """
        @graph
        def main(x: f32[4]):
            a = negative(x)
            y = abs(a)
            return y
        """,
        """
        @graph
        def main(x: f32[4], y: f32[2, 4]):
            a = negative(y)
            b = add(x, a)
            c = add(a, x)
            return b, c
        """,
        """
        @graph
        def main(x: f32[2, 3]):
            a = multiply(x, 1.0)
            b = multiply(f32([1, 1, 1]), x)
            c = multiply(x, f32([1, 2, 1]))
            return a, b, c
        """,
        """
        @graph
        def main(x: f32[3]):
            a = multiply(x, f32([[1, 1, 1], [1, 1, 1]]))
            b = multiply(x, f32([[1]]))
            return a, b
        """,
        """
        @graph
        def main(x: f32[16]):
            a = negative(x)
            y = relu(a)
            return y
        """,
        """
        @graph
        def main(x: f32[16]):
            a = multiply(x, x)
            y = sqrt(a)
            return y
        """,
    ],
    generate=partial(
        random_graph,
        operators=("negative", "negative", "abs", "add", "multiply", "relu"),
        constants=0.3,
        results=3,
    ),
    goal=_no_true_rule_fits,
    points=2,
    hints=(
        "Try each rule by hand on x = 2 and on x = -2.",
        "Two rules are true as they stand, and two are false. Can `x * c` differ from x in shape?",
        "The guard needs `np.all(match[c].data == 1)`, and the same test of types as in section 4.",
    ),
)


def _nothing_is_unused(before: IRModule, after: IRModule) -> str | None:
    """The last binding of any dead chain has no user at all."""
    main = main_of(after)
    used = set(main.operands())
    for binding in _pure_bindings(main):
        if binding.result not in used:
            return f"Nothing uses {_quoted(binding)}, but it is still there."
    return _no_longer_than(before, after)


remove_dead = _CleanUp(
    "rewrites.remove_dead",
    cases=[
        """
        @graph
        def main(x: f32[4], unused: f32[4]):
            a = exp(x)
            b = tanh(x)
            return b
        """,
        """
        @graph
        def main(x: f32[4]):
            a = relu(x)
            b = exp(a)
            c = add(b, b)
            d = sum(c)
            e = negative(x)
            return a, e
        """,
        """
        @graph
        def main(x: f32[4]):
            a = exp(x)
            return x
        """,
        """
        @graph
        def main(x: f32[4]):
            a = abs(x)
            b = call_external(a, name="course.log", type=f32[4])
            c = exp(b)
            d = tanh(x)
            return d
        """,
    ],
    generate=partial(random_graph, length=10, constants=0.2, results=2),
    generated=6,
    goal=_nothing_is_unused,
    points=2,
    hints=(
        "Start with `needed = set(function.results)`, and loop over `reversed(function.bindings)`.",
        "Keep a binding if its result is needed, or if `binding.op.has_effects`.",
        "Whichever the reason for keeping it, its `args` become needed. You collect the bindings "
        "last to first, so turn them round at the end.",
    ),
)


def _small_results_are_folded(before: IRModule, after: IRModule) -> str | None:
    main = main_of(after)
    for binding in _pure_bindings(main):
        size = binding.result.type.size
        is_small = isinstance(size, int) and size <= _MOST_FOLDED
        if is_small and all(isinstance(arg, Constant) for arg in binding.args):
            return f"{_quoted(binding)} depends on constants alone, but is not folded."
    old_types = {constant.type for constant in main_of(before).constants()}
    for constant in main.constants():
        if constant.data.size > _MOST_FOLDED and constant.type not in old_types:
            size = constant.data.size
            return f"Folding made a constant of {size} elements, and the limit is {_MOST_FOLDED}."
    return _no_longer_than(before, after)


def _graph_with_a_constant(random: np.random.Generator) -> str:
    """One of a random graph's two parameters becomes a constant."""
    text = random_graph(random, constants=0.4, results=3)
    [x, y] = main_of(parse(text)).params
    numbers = random.integers(-3, 4, size=concrete_shape(y.type.shape, {})).tolist()
    decorator, _, *body = text.splitlines()
    return "\n".join([decorator, f"def main(x: {x.type}):", f"    y = f32({numbers})", *body])


fold_constants = _CleanUp(
    "rewrites.fold_constants",
    cases=[
        """
        @graph
        def main(x: f32[4]):
            p = add(1.0, 2.0)
            q = multiply(p, 4.0)
            y = subtract(x, q)
            return y, q
        """,
        """
        @graph
        def main(x: f32[2]):
            turned = transpose(f32([[1, 2], [3, 4]]))
            totals = sum(turned, axes=1)
            y = multiply(x, totals)
            return y
        """,
        """
        @graph
        def main(x: f32[8, 8], y: f32[5, 13]):
            small = broadcast_to(2.0, shape=(8, 8))
            large = broadcast_to(3.0, shape=(5, 13))
            return x * small, y * large
        """,
        """
        @graph
        def main(x: f32[2]):
            a = negative(f32([1, 2]))
            b = call_external(a, name="course.log", type=f32[2])
            y = add(x, b)
            return y
        """,
    ],
    generate=_graph_with_a_constant,
    generated=6,
    goal=_small_results_are_folded,
    points=2,
    hints=(
        "Three things must hold: all arguments are constants, no effects, and a small result.",
        "A constant's array is `operand.data`. A `sum` also needs to be told its axes.",
        "The result is `binding.op.reference(*arrays, **binding.attrs)`.",
    ),
)


def _no_call_is_repeated(before: IRModule, after: IRModule) -> str | None:
    survivors = main_of(EliminateCommonSubexpr(after)).producers()
    for binding in _pure_bindings(main_of(after)):
        if binding.result not in survivors:
            return f"{_quoted(binding)} computes what an earlier binding has computed."
    return _no_longer_than(EliminateCommonSubexpr(before), after)


merge_duplicates = _CleanUp(
    "rewrites.merge_duplicates",
    cases=[
        """
        @graph
        def main(x: f32[4]):
            a = exp(x)
            b = exp(x)
            c = add(a, b)
            return c
        """,
        """
        @graph
        def main(x: f32[4]):
            a = relu(x)
            b = relu(x)
            c = tanh(a)
            d = tanh(b)
            return c, d
        """,
        """
        @graph
        def main(x: f32[3, 3]):
            down = sum(x, axes=0)
            across = sum(x, axes=1)
            again = sum(x, axes=1)
            gap = subtract(down, across)
            y = multiply(gap, again)
            return y
        """,
        """
        @graph
        def main(x: f32[2, 3]):
            a = softmax(x, axis=0)
            b = softmax(x, axis=1)
            c = softmax(x, axis=0)
            return a, b, c
        """,
        """
        @graph
        def main(x: f32[4], y: f32[4]):
            a = add(x, y)
            b = add(y, x)
            c = subtract(x, y)
            d = subtract(y, x)
            return a, b, c, d
        """,
        """
        @graph
        def main(x: f32[4]):
            a = multiply(x, 2.0)
            b = multiply(x, 3.0)
            c = multiply(x, 2.0)
            return a, b, c
        """,
        """
        @graph
        def main(x: f32[2, 2]):
            by_column = multiply(x, f32([[1, 2]]))
            by_row = multiply(x, f32([[1], [2]]))
            return by_column, by_row
        """,
        """
        @graph
        def main(x: f32[4]):
            a = abs(x)
            b = abs(x)
            c = call_external(a, name="course.log", type=f32[4])
            d = call_external(b, name="course.log", type=f32[4])
            return c, d
        """,
    ],
    generate=partial(random_graph, length=10, repeats=0.35, constants=0.2, results=3),
    generated=6,
    goal=_no_call_is_repeated,
    points=4,
    hints=(
        "Keep two dictionaries, as in section 5. Replace a binding's arguments before you look it "
        "up, and replace the function's results at the end.",
        "A call's result depends on its operator, its arguments and its attributes. A call with "
        "effects must never be dropped.",
        "In the key, let a constant stand as `(operand.type, operand.data.tobytes())`. If "
        "`op.is_commutative`, put the arguments in a `frozenset`, which has no order.",
    ),
)
