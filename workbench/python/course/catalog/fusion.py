"""The exercises of lesson 5: fusion."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tensorglass.compiler.arith.dims import Dim
from tensorglass.compiler.driver.checking.cases import Case
from tensorglass.compiler.ir.graph import Binding, GraphFunction
from tensorglass.compiler.ir.module import IRModule, main_of
from tensorglass.compiler.ir.operator import Kind
from tensorglass.compiler.ir.values import Operand
from tensorglass.compiler.passes.fusion.fuse_ops import FuseOps
from tensorglass.compiler.passes.fusion.grouping import find_groups, kind_of
from tensorglass.compiler.passes.fusion.outlining import Outliner
from tensorglass.workbench.course.kinds.analyses import AnalysisExercise
from tensorglass.workbench.course.kinds.passes import PassExercise
from tensorglass.workbench.course.kinds.programs import ProgramExercise
from tensorglass.workbench.course.program_text import Body, main_text
from tensorglass.workbench.course.random_graphs import random_graph

Groups = Collection[Collection[str]]

_ELEMENTWISE = ("tanh({})", "relu({})", "add({}, {})", "multiply({}, {})", "maximum({}, {})")


def _kernel_calls(module: IRModule) -> Sequence[Binding]:
    return main_of(FuseOps(module)).bindings


def _program_of(random: np.random.Generator, calls: Sequence[str]) -> str:
    """Fill in each call with recent values. Return those that nothing reads, and one more."""
    names = ["x", "y"]
    body = Body()
    for number, call in enumerate(calls):
        args = [str(each) for each in random.choice(names[-4:], call.count("{}"))]
        names.append(f"v{number}")
        body.bind(names[-1], call.format(*args), reads=args)
    results = sorted({*body.unread, str(random.choice(names[2:]))})
    return main_text(["x: f32[4, 4]", "y: f32[4, 4]"], body.returning(results))


def _bytes_passed_to_kernels(function: GraphFunction) -> Dim:
    calls = _kernel_calls(IRModule([function]))
    return sum(each.type.nbytes for call in calls for each in {*call.args, call.result})


class _TrafficExercise(AnalysisExercise):
    def attempt(self, answer: Any, case: Case) -> Any:
        return answer(find_groups(case.main, forbidden=()))

    def programs(self, case: Case, result: Any) -> tuple[IRModule, IRModule]:
        return case.module, FuseOps(case.module)


traffic = _TrafficExercise(
    "fusion.traffic",
    expected=_bytes_passed_to_kernels,
    cases=[
        """
        @graph
        def main(x: f32[100], y: f32[100]):
            a = multiply(x, y)
            b = add(a, x)
            c = relu(b)
            return c
        """,
        """
        @graph
        def main(x: f32[4, 8], w: f32[8, 2], bias: f32[2]):
            product = matmul(x, w)
            scores = add(product, bias)
            raised = exp(scores)
            total = sum(raised, axes=1, keepdims=True)
            shares = divide(raised, total)
            return shares
        """,
    ],
    generate=lambda random: random_graph(random, results=2),
    generated=6,
    hints=(
        "Count each group by itself: the bytes that it reads, and the bytes that it writes.",
        "A group's inputs are the arguments of its bindings that none of its bindings makes.",
        "Put a group's inputs in a set. A value counts once in each group that reads it, however "
        "many of that group's bindings do.",
    ),
)


class _GroupingExercise(ProgramExercise):
    def attempt(self, answer: Any, case: Case) -> Any:
        return answer(case.main)

    def do_nothing(self, case: Case) -> Groups:
        return [[binding.result.name] for binding in case.main.bindings]

    def validity(self, case: Case, result: Any) -> str | None:
        collections = (list, tuple, set, frozenset)
        if not isinstance(result, collections) or not all(
            isinstance(group, collections) and group for group in result
        ):
            return "The answer must be a list of groups, and each group a list of some names."
        names = [binding.result.name for binding in case.main.bindings]
        members = [name for group in result for name in group]
        if strangers := sorted(repr(each) for each in members if each not in names):
            return f"`{strangers[0]}` is not the name of a binding's result."
        for name in names:
            if members.count(name) != 1:
                return f"`{name}` is in {members.count(name)} groups, and must be in exactly one."
        for group in _in_order(case.main, result):
            for binding in group:
                if len(group) > 1 and kind_of(binding) is Kind.OPAQUE:
                    return f"`{binding.result.name}` is opaque, and must be alone in its group."
        return None

    def equivalence(self, case: Case, result: Groups) -> str | None:
        consumers = case.main.consumers()
        for group in _in_order(case.main, result):
            for value in (binding.result for binding in group[:-1]):
                lost = f"The kernel of `{group[-1].result.name}` does not store `{value.name}`"
                if value in case.main.results:
                    return f"{lost}, but the function returns it."
                if outside := [each for each in consumers[value] if each not in group]:
                    return f"{lost}, but `{outside[0].result.name}` reads it in another kernel."
        return None

    def goal(self, case: Case, result: Groups) -> str | None:
        fewest = len(_kernel_calls(case.module))
        if len(result) <= fewest:
            return None
        return f"You have {len(result)} kernels, and {fewest} would do."

    def programs(self, case: Case, result: Any) -> tuple[IRModule, IRModule | None]:
        if self.validity(case, result) or self.equivalence(case, result):
            return case.module, None
        outliner = Outliner(case.module)
        groups = _in_order(case.main, result)
        calls = tuple(outliner.outline(group) if len(group) > 1 else group[0] for group in groups)
        main = replace(case.main, bindings=calls)
        return case.module, case.module.with_functions([main, *outliner.functions()])


def _in_order(function: GraphFunction, groups: Groups) -> list[list[Binding]]:
    """Members as the function has them, and groups by their last members."""
    members = [[b for b in function.bindings if b.result.name in group] for group in groups]
    return sorted(members, key=lambda group: function.bindings.index(group[-1]))


groups = _GroupingExercise(
    "fusion.groups",
    cases=[
        """
        @graph
        def main(x: f32[4]):
            a = exp(x)
            b = tanh(a)
            c = add(a, b)
            return c
        """,
        """
        @graph
        def main(x: f32[4]):
            a = relu(x)
            b = exp(a)
            c = cumsum(b, axis=0)
            d = add(b, c)
            e = tanh(d)
            return e
        """,
        """
        @graph
        def main(x: f32[4], y: f32[4]):
            a = add(x, y)
            b = relu(a)
            c = exp(b)
            d = multiply(c, c)
            e = tanh(c)
            f = add(e, y)
            return b, d, f
        """,
    ],
    generate=lambda random: _program_of(
        random, random.permutation([*_ELEMENTWISE * 2, "cumsum({}, axis=0)"]).tolist()
    ),
    points=3,
    hints=(
        "Walk backwards, and keep a dictionary from each value that you have passed to its group.",
        "Collect the groups of a binding's consumers. It matters how many different groups those "
        "are, and not how many consumers.",
        "Join if there is exactly one such group, the value is not in `function.results`, and "
        "neither the binding nor its consumers are opaque. Otherwise start a new group.",
    ),
)


def _cheap_values(function: GraphFunction) -> set[Operand]:
    found: set[Operand] = set(function.params)
    for binding in function.bindings:
        if binding.op.name in ("cast", "negative", "transpose") and binding.args[0] in found:
            found.add(binding.result)
    return found.difference(function.params)


def _costly_calls(function: GraphFunction) -> Counter[str]:
    cheap = _cheap_values(function)
    return Counter(each.op.name for each in function.bindings if each.result not in cheap)


def _stores_nothing_cheap(before: IRModule, after: IRModule) -> str | None:
    main = main_of(after)
    old, new = _costly_calls(main_of(before)), _costly_calls(main)
    for name in new - old:
        return f"The calls of `{name}` that are not cheap went from {old[name]} to {new[name]}."
    avoidable, consumers = _cheap_values(main).difference(main.results), main.consumers()
    for value in (call.result for call in _kernel_calls(after) if call.result in avoidable):
        readers = len(consumers[value])
        return f"`{value.name}` is cheap, but is stored after fusion: {readers} bindings read it."
    return None


def _program_with_cheap_values(random: np.random.Generator) -> str:
    first = random.permutation(["negative({})", "transpose({})", "transpose({})"]).tolist()
    rest = random.permutation([*_ELEMENTWISE, "negative({})"]).tolist()
    return _program_of(random, [*first, *rest])


recompute = PassExercise(
    "fusion.recompute",
    goal=_stores_nothing_cheap,
    cases=[
        """
        @graph
        def main(picture: u8[4, 4]):
            floats = cast(picture, dtype="f32")
            rows = sum(floats, axes=1)
            columns = sum(floats, axes=0)
            return rows, columns
        """,
        """
        @graph
        def main(picture: u8[4, 4], x: f32[4, 4]):
            floats = cast(picture, dtype="f32")
            turned = transpose(floats)
            a = add(turned, x)
            b = multiply(turned, x)
            return a, b
        """,
        """
        @graph
        def main(x: f32[4, 4]):
            flipped = negative(x)
            a = tanh(flipped)
            b = negative(a)
            c = relu(b)
            d = maximum(b, flipped)
            return flipped, c, d
        """,
    ],
    generate=_program_with_cheap_values,
    points=3,
    hints=(
        "Walk forwards, building a new list of bindings. Keep a dictionary from each cheap value "
        "to its binding.",
        "Leave a cheap binding out where it stands, unless it is returned. Put a copy just before "
        "each binding that reads it.",
        "Write a helper that appends a copy of a cheap value's binding and returns the new value. "
        "It must first call itself on the binding's argument, which may be cheap too.",
    ),
)
