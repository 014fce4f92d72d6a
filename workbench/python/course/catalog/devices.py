"""The exercises of lesson 8, Devices and memory scopes."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorglass.compiler import ops
from tensorglass.compiler.driver.checking.cases import Case
from tensorglass.compiler.ir.graph import GraphFunction
from tensorglass.compiler.ir.module import IRModule, main_of
from tensorglass.compiler.ir.values import Operand, Value, place_of
from tensorglass.compiler.ir.virtual_device import ON_HOST, VirtualDevice
from tensorglass.compiler.placement.solver import Constraint, Part, Solver
from tensorglass.workbench.course.base import Exercise
from tensorglass.workbench.course.catalog.layers import bytes_of, network, random_network
from tensorglass.workbench.course.catalog.offloading import ACCELERATOR, HOST, planned
from tensorglass.workbench.course.kinds.passes import PassExercise
from tensorglass.workbench.course.kinds.programs import ProgramExercise, without_runs
from tensorglass.workbench.course.program_text import Body, main_text


class Constraints(NamedTuple):
    values: Sequence[str]
    stated: Sequence[tuple[str, str]]
    together: Sequence[tuple[str, str]]


class UnifyExercise(Exercise):
    """The answer must agree with the compiler's own solver."""

    def prepare(self, given: Any) -> Constraints:
        return Constraints(*given)

    def attempt(self, answer: Any, case: Constraints) -> Any:
        return answer(*map(list, case))

    def do_nothing(self, case: Constraints) -> dict[str, str]:
        return dict.fromkeys(case.values, HOST)

    def validity(self, case: Constraints, result: Any) -> str | None:
        if result is None:
            return None
        if not isinstance(result, Mapping):
            return f"The answer must be a dictionary or None, but is a {type(result).__name__}."
        missing = [value for value in case.values if value not in result]
        return f"The value {missing[0]} has no device." if missing else None

    def equivalence(self, case: Constraints, result: Mapping[str, str] | None) -> str | None:
        if result is None:
            is_solvable = _solved(case) is not None
            return "The answer is None, but all the constraints can hold." if is_solvable else None
        for value, device in case.stated:
            if result[value] != device:
                return f"{value} is stated to be on {device}, but is on {result[value]}."
        for first, second in case.together:
            if result[first] != result[second]:
                devices = f"{result[first]} and {result[second]}"
                return f"{first} and {second} must be together, but are on {devices}."
        return None

    def goal(self, case: Constraints, result: Mapping[str, str] | None) -> str | None:
        for value, device in (_solved(case) or {}).items():
            if result and result[value] != device:
                return f"Nothing places {value}, so it belongs on {HOST}, not on {result[value]}."
        return None

    def smaller(self, case: Constraints) -> Iterator[Constraints]:
        yield from (case._replace(together=kept) for kept in without_runs(case.together))
        yield from (case._replace(stated=kept) for kept in without_runs(case.stated))
        mentioned = {name for pair in (*case.stated, *case.together) for name in pair}
        for unused in (value for value in case.values if value not in mentioned):
            yield case._replace(values=[value for value in case.values if value != unused])

    def describe(self, case: Constraints, result: Any) -> dict[str, str]:
        given = "\n".join(f"{name} = {items!r}" for name, items in case._asdict().items())
        return {"Constraints": given, "Your result": repr(result), "Expected": repr(_solved(case))}


def _solved(case: Constraints) -> dict[str, str] | None:
    slot = case.values.index
    constraints = [Constraint("", (), slot(value), VirtualDevice(to)) for value, to in case.stated]
    constraints += [Constraint("", (), slot(one), slot(other)) for one, other in case.together]
    solver = Solver(len(case.values))
    if not all(solver.unify(each, Part.DEVICE) for each in constraints):
        return None
    return {value: str(solver.place(slot(value)).default(ON_HOST)) for value in case.values}


def _random_constraints(random: np.random.Generator) -> Constraints:
    values = list("abcdefghij")
    stated = [(str(random.choice(values)), f"cpu:{number}") for number in (1, *random.choice(3, 1))]
    pairs = random.choice(values, (7, 2)).tolist()
    return Constraints(values, stated, [(first, second) for first, second in pairs])


unify = UnifyExercise(
    "devices.unify",
    cases=[
        (["x", "a", "b"], [("a", "cpu:1")], [("a", "x")]),
        (list("abcde"), [("c", "cpu:1")], [("a", "b"), ("e", "d"), ("b", "d"), ("c", "e")]),
        (list("abcd"), [("a", "cpu:1"), ("d", "cpu:2")], [("b", "c"), ("a", "b"), ("c", "d")]),
        (list("abc"), [("a", "cpu:1"), ("c", "cpu:1")], [("a", "b"), ("b", "c"), ("c", "a")]),
        (["a", "b"], [("a", "cpu:0"), ("b", "cpu:1")], [("b", "a")]),
        (["a"], [("a", "cpu:1"), ("a", "cpu:2")], []),
    ],
    generate=_random_constraints,
    points=2,
    hints=(
        "A pair can join two values of which you know nothing yet. Form all the classes first, "
        "and label them afterwards.",
        "Keep a dictionary of parents, in which each value starts as its own parent. To merge, "
        "point the root of one value at the root of the other, and not at the value itself.",
        "After merging, go through `stated` and note each device under the root of its value. A "
        "root that gets two different devices is a conflict. Apply the default last of all.",
    ),
)


class CopyExercise(PassExercise):
    """The interpreter has only one memory, so the places are checked here."""

    def validity(self, case: Case, result: Any) -> str | None:
        return super().validity(case, result) or _misplaced(case.main, main_of(result))


def _misplaced(before: GraphFunction, after: GraphFunction) -> str | None:
    for binding in after.bindings:
        made, is_copy = binding.result, binding.op is ops.device_copy
        if is_copy and made.place != VirtualDevice(binding.attrs["dst"]):
            return f"{made.name} is on {made.place}, but its copy goes to {binding.attrs['dst']}."
        wanted = VirtualDevice(binding.attrs["src"]) if is_copy else made.place
        for arg in binding.args:
            if isinstance(arg, Value) and arg.place != wanted:
                return f"{made.name} must read from {wanted}, but {arg.name} is on {arg.place}."
    for old, new in zip(before.results, after.results, strict=False):
        if place_of(old) != place_of(new):
            return f"The result {new.name} is on {place_of(new)}, but must be on {place_of(old)}."
    return None


def _nothing_is_in_one_place_twice(before: IRModule, after: IRModule) -> str | None:
    main = main_of(after)
    twins: dict[Operand, list[Operand]] = {}  # the values that hold the same tensor share a list
    for binding in (each for each in main.bindings if each.op is ops.device_copy):
        [source], copy = binding.args, binding.result
        twins[copy] = twins.setdefault(source, [source])
        for twin in twins[copy]:
            if place_of(twin) == copy.place:
                return f"{copy.name} copies to {copy.place} what {twin.name} already holds there."
        twins[copy].append(copy)
    return None


def _random_copies(random: np.random.Generator) -> str:
    places = {"x": HOST}
    body = Body()
    for name in (f"v{number}" for number in range(10)):
        source = other = str(random.choice(list(places)[-3:]))
        here = places[source]
        if random.random() < 0.6:
            there = str(random.choice([to for to in (HOST, ACCELERATOR, "cpu:1/A") if to != here]))
            call = f'device_copy({source}, src="{here}", dst="{there}")'
        else:
            other = str(random.choice([each for each in places if places[each] == here]))
            there, call = here, f"add({source}, {other})"
        places[name] = there
        body.bind(name, call, reads=(source, other), type_=f'f32[4] @ "{there}"')
    return main_text([f'x: f32[4] @ "{HOST}"'], body.returning(body.unread))


remove_needless_copies = CopyExercise(
    "devices.remove_needless_copies",
    goal=_nothing_is_in_one_place_twice,
    cases=[
        """
        @graph
        def main(x: f32[4] @ "cpu:0"):
            there: f32[4] @ "cpu:1" = device_copy(x, src="cpu:0", dst="cpu:1")
            a: f32[4] @ "cpu:1" = exp(there)
            back: f32[4] @ "cpu:0" = device_copy(there, src="cpu:1", dst="cpu:0")
            b: f32[4] @ "cpu:0" = tanh(back)
            return a, b
        """,
        """
        @graph
        def main(x: f32[4] @ "cpu:0"):
            first: f32[4] @ "cpu:1" = device_copy(x, src="cpu:0", dst="cpu:1")
            a: f32[4] @ "cpu:1" = exp(first)
            second: f32[4] @ "cpu:1" = device_copy(x, src="cpu:0", dst="cpu:1")
            return a, second
        """,
        """
        @graph
        def main(x: f32[4] @ "cpu:0"):
            slow: f32[4] @ "cpu:1" = device_copy(x, src="cpu:0", dst="cpu:1")
            fast: f32[4] @ "cpu:1/A" = device_copy(slow, src="cpu:1", dst="cpu:1/A")
            a: f32[4] @ "cpu:1/A" = exp(fast)
            home: f32[4] @ "cpu:0" = device_copy(a, src="cpu:1/A", dst="cpu:0")
            return home
        """,
    ],
    generate=_random_copies,
    points=3,
    hints=(
        "Walk forwards, as when merging common subexpressions. A copy is needless if some earlier "
        "value holds the same tensor in the copy's place.",
        "Keep a dictionary from each copy to its original: the value at the start of its chain of "
        "copies. An original and a place together are the key to look up.",
        "Map (original, place) to the value that holds the tensor there, and enter the original "
        "itself too. If a copy's key is known, drop the copy, and use that value in its stead in "
        "all later operands and in the results.",
    ),
)

_FORCED = {"matmul": True, "softmax": False}  # whether the operator must be on the accelerator


class BorderExercise(ProgramExercise):
    """The answer names the values to compute on the accelerator. PlanDevices counts the cost."""

    def attempt(self, answer: Any, case: Case) -> Any:
        return answer(case.main)

    def do_nothing(self, case: Case) -> set[str]:
        return {each.result.name for each in case.main.bindings if _FORCED.get(each.op.name)}

    def validity(self, case: Case, result: Any) -> str | None:
        if not isinstance(result, Collection) or isinstance(result, str):
            return f"The answer must be a set of names, but is a {type(result).__name__}."
        names = [each.result.name for each in case.main.bindings]
        strays = sorted(repr(each) for each in result if each not in names)
        return f"{strays[0]} is not the name of an operator's result." if strays else None

    def equivalence(self, case: Case, result: Collection[str]) -> str | None:
        for binding in case.main.bindings:
            name, is_offloaded = binding.result.name, binding.result.name in result
            if _FORCED.get(binding.op.name, is_offloaded) != is_offloaded:
                side = "accelerator" if is_offloaded else "host"
                return f"{name} is a {binding.op.name}, which the {side} cannot run."
        return None

    def goal(self, case: Case, result: Collection[str]) -> str | None:
        main = main_of(planned(case, result).module)
        copied = sum(bytes_of(b.result) for b in main.bindings if b.op is ops.device_copy)
        if copied <= (least := _least_traffic(case.main)):
            return None
        return f"This placement copies {copied:,} bytes, and the best one copies {least:,}."

    def describe(self, case: Case, result: Any) -> dict[str, str]:
        if self.validity(case, result):
            return super().describe(case, result)
        chosen = ", ".join(sorted(result)) or "nothing"
        return {"On the accelerator": chosen, "Copies": repr(planned(case, result))}

    def programs(self, case: Case, result: Any) -> tuple[IRModule, IRModule | None]:
        return case.module, None if self.validity(case, result) else planned(case, result).module


def _least_traffic(main: GraphFunction) -> int:
    """Costs every placement at once. Each operator with a choice has an axis of the array."""
    free = [each.result for each in main.bindings if each.op.name not in _FORCED]
    sides: dict[Operand, Any] = dict.fromkeys(main.params, False)
    sides |= {each.result: _FORCED.get(each.op.name) for each in main.bindings}
    sides |= dict(zip(free, np.indices([2] * len(free), sparse=True), strict=True))
    crosses = {value: side & (value in main.results) for value, side in sides.items()}
    for binding in main.bindings:
        for arg in (each for each in binding.args if each in sides):
            crosses[arg] = crosses[arg] | (sides[arg] != sides[binding.result])
    return int(np.min(sum(bytes_of(value) * crosses[value] for value in sides)))


draw_border = BorderExercise(
    "devices.draw_border",
    cases=[
        network("""
        @graph
        def main(x: f32[2, 8]):
            hidden = matmul(x, const("w8x32"))
            active = relu(hidden)
            scores = matmul(active, const("w32x2"))
            shares = softmax(scores)
            return shares
        """),
        # It takes both operators to narrow the tensor, so no single move gains anything.
        network("""
        @graph
        def main(x: f32[2, 8]):
            wide = matmul(x, const("w8x32"))
            active = tanh(wide)
            top = max(active, axes=1, keepdims=True)
            spread = add(top, x)
            return spread
        """),
        # One copy of `a` serves its three readers, and is cheaper than copies of the results.
        network("""
        @graph
        def main(x: f32[2, 8]):
            a = matmul(x, const("w8x16"))
            b = tanh(a)
            c = relu(a)
            d = exp(a)
            top_b = max(b, axes=1)
            half = sum(c, axes=0)
            other_half = sum(d, axes=0)
            return top_b, half, other_half
        """),
    ],
    generate=lambda random: random_network(random, length=10, reach=2),
    points=3,
    hints=(
        "First write a function that gives the bytes copied for one choice, and try it on the "
        "network at the start of the lesson.",
        "Count by value, not by use. A value is copied once if anyone on the other side needs it, "
        "however many do. The caller is on the host, and needs the results.",
        "Start with a list that holds the set of the products. For each operator with a choice, "
        "double the list: every set so far, without it and with it. Take the cheapest with `min`.",
    ),
)
