"""The exercises of lesson 2: a type rule, a verifier, and a normal form for sizes."""

import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import product
from pprint import pformat
from typing import Any

import numpy as np

from tensorglass.compiler import ops
from tensorglass.compiler.arith.dims import Dim, as_dim
from tensorglass.compiler.arith.expr import Expr, Var
from tensorglass.compiler.diagnostics.errors import ShapeError
from tensorglass.compiler.driver.checking.cases import Case
from tensorglass.compiler.ir.graph import Binding, GraphFunction
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.ir.values import Constant, Operand, TensorType, Value
from tensorglass.workbench.course.base import Exercise
from tensorglass.workbench.course.kinds.analyses import AnalysisExercise
from tensorglass.workbench.course.kinds.programs import without_runs

Shape = tuple[Dim, ...]
Shapes = tuple[Shape, Shape]

_N, _M = Var("n"), Var("m")


class _Broadcasting(Exercise):
    """Refusing everything is sound. The goal is to refuse no more than the compiler does."""

    def attempt(self, answer: Any, case: Shapes) -> Any:
        return answer(*case)

    def validity(self, case: Shapes, result: Any) -> str | None:
        is_sequence = isinstance(result, tuple | list)
        if result is None or (is_sequence and all(isinstance(d, int | Expr) for d in result)):
            return None
        return f"The answer must be a tuple of sizes or None, but is `{result!r}`."

    def equivalence(self, case: Shapes, result: Shape | None) -> str | None:
        right = _shape_of_sum(case)
        if result is None or tuple(result) == right:
            return None
        verdict = "must be refused" if right is None else f"give `{right}`"
        return f"`{case[0]}` and `{case[1]}` {verdict}, but the answer is `{result}`."

    def goal(self, case: Shapes, result: Shape | None) -> str | None:
        right = _shape_of_sum(case)
        if result is not None or right is None:
            return None
        return f"`{case[0]}` and `{case[1]}` give `{right}`, but the answer refuses them."

    def smaller(self, case: Shapes) -> Iterator[Shapes]:
        left, right = case
        ideas = [(left[:-1], right[:-1]), (left[1:], right), (left, right[1:])]
        return (idea for idea in ideas if idea != case and all(idea))

    def describe(self, case: Shapes, result: Any) -> dict[str, str]:
        return {"Call": f"broadcast({case[0]}, {case[1]})"}


def _shape_of_sum(shapes: Shapes) -> Shape | None:
    try:
        return ops.add.infer([TensorType(shape, "f32") for shape in shapes], {})[0].shape
    except ShapeError:
        return None


def _random_shapes(random: np.random.Generator) -> Shapes:
    """Two variations on one shape, so that most pairs fit."""
    sizes: list[Dim] = [2, 3, 5, _N, _M, as_dim(_N + _M)]
    whole = [sizes[at] for at in random.integers(len(sizes), size=4)]

    def variation() -> Shape:
        choices = [(size, 1, sizes[random.integers(len(sizes))]) for size in whole]
        shape = [each[random.choice(3, p=[0.6, 0.3, 0.1])] for each in choices]
        return tuple(shape[random.integers(3) :])

    return variation(), variation()


broadcast = _Broadcasting(
    "shapes.broadcast",
    cases=[
        ((8, 1, 5), (3, 1)),
        ((4,), (_N, 4)),
        ((_N, 1), (_M,)),
        ((), (2, 3)),
        ((), ()),
        ((1, 3), (0, 1)),
        ((8, 3), (8,)),
        ((_N,), (_M,)),
        ((_N, 2), (3, 2)),
    ],
    generate=_random_shapes,
    generated=12,
    points=2,
    hints=(
        "Make the two shapes equally long first. On which side do the extra 1s go?",
        "Then take the axes in pairs. A pair fits if its sizes are equal, or if one of them is 1.",
        "The result has the size that is not 1. That need not be the larger: think of 0, and of n.",
    ),
)


# The names of a function's parameters, of each sum and its two terms, and of its results.
# Each name is one letter, and a digit is a constant: ("x", ["ax1"], "a") returns a = x + 1.
Sums = tuple[str, list[str], str]


class _Verifying(AnalysisExercise):
    """The cases are broken on purpose, so they can be neither parsed nor run."""

    def prepare(self, given: Sums) -> Case:
        def value(name: str) -> Value:
            return Value(name, TensorType([4], "f32"))

        def operands(names: str) -> tuple[Operand, ...]:
            return tuple(
                Constant("constant", np.array(name, np.float32)) if name.isdigit() else value(name)
                for name in names
            )

        params, sums, results = given
        bindings = tuple(Binding((value(each[0]),), ops.add, operands(each[1:])) for each in sums)
        main = GraphFunction("main", tuple(map(value, params)), bindings, operands(results))
        return Case(IRModule([main]), ())

    def smaller(self, case: Case) -> Iterator[Case]:
        """Fewer bindings, as long as their loss is no new fault."""
        main = case.main
        for kept in without_runs(main.bindings):
            for results in (main.results, main.params[:1]):
                idea = replace(main, bindings=tuple(kept), results=results)
                if _misused(idea) <= _misused(main):
                    yield Case(IRModule([idea]), ())


def _misused(function: GraphFunction) -> set[str]:
    """Name by name, from the lines on which it is defined and those on which it is used."""
    defines = [function.params, *(binding.results for binding in function.bindings), ()]
    uses = [(), *(binding.args for binding in function.bindings), function.results]
    misused = set()
    for value in {each for line in defines + uses for each in line if isinstance(each, Value)}:
        defined = [at for at, line in enumerate(defines) for each in line if each == value]
        used = [at for at, line in enumerate(uses) if value in line]
        if len(defined) != 1 or any(at <= defined[0] for at in used):
            misused.add(value.name)
    return misused


def _random_sums(random: np.random.Generator) -> Sums:
    """A function that is in order, but for the letters that slip."""
    names = "xyabcdef"

    def slipping(name: str) -> str:
        return str(random.choice(list(names))) if random.random() < 0.2 else name

    sums = [
        "".join(map(slipping, [names[at], *random.choice([*names[:at], "1"], size=2)]))
        for at in range(2, len(names))
    ]
    return "xy", sums, names[-1]


misused_names = _Verifying(
    "shapes.misused_names",
    cases=[
        ("x", ["ba2", "ax1"], "b"),
        ("x", ["ax1", "ax2"], "a"),
        ("x", ["aax"], "a"),
        ("xy", ["xxy"], "x"),
        ("xx", ["ax1"], "a"),
        ("x", ["ax1"], "ab"),
        ("xy", ["ax1", "baa", "cx2"], "bx3"),
    ],
    generate=_random_sums,
    expected=_misused,
    is_safe=operator.ge,
    points=2,
    hints=(
        "Walk from top to bottom, with a set of the names that have been defined so far.",
        "Parameters are definitions too, and the function's results are uses.",
        "Look at a binding's arguments before you define its result, or `a = add(a, x)` gets by.",
    ),
)


Formula = int | str | tuple[str, "Formula", "Formula"]
Formulas = tuple[Formula, Formula]

_NAMES = ("n", "m", "k")
_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
}


class _Normalising(Exercise):
    """A case is two formulas. Any normal form will do, so we only ask whether theirs are equal."""

    def attempt(self, answer: Any, case: Formulas) -> tuple[Any, Any]:
        return answer(case[0]), answer(case[1])

    def do_nothing(self, case: Formulas) -> Formulas:
        return case

    def validity(self, case: Formulas, result: tuple[Any, Any]) -> str | None:
        return "The answer returned nothing." if any(form is None for form in result) else None

    def equivalence(self, case: Formulas, result: tuple[Any, Any]) -> str | None:
        if result[0] != result[1] or (sizes := _where_different(case)) is None:
            return None
        where = ", ".join(f"{name} = {size}" for name, size in sizes.items())
        first, second = (_value_of(formula, sizes) for formula in case)
        return f"{_both(case)} get the same form, but are {first} and {second} for {where}."

    def goal(self, case: Formulas, result: tuple[Any, Any]) -> str | None:
        if result[0] == result[1] or _where_different(case):
            return None
        return f"{_both(case)} are always equal, but get different forms."

    def smaller(self, case: Formulas) -> Iterator[Formulas]:
        left, right = ([*_parts_of(formula), formula] for formula in case)
        return (idea for idea in product(left, right) if idea != case)

    def describe(self, case: Formulas, result: Any) -> dict[str, str]:
        shown = {"Formulas": "\n".join(map(pformat, case))}
        return shown | {"Your forms": "\n".join(map(pformat, result))} if result else shown


def _parts_of(formula: Formula) -> tuple[Formula, ...]:
    return formula[1:] if isinstance(formula, tuple) else ()


def _value_of(formula: Formula, sizes: Mapping[str, Any]) -> Any:
    if isinstance(formula, tuple):
        sign, left, right = formula
        return _ARITHMETIC[sign](_value_of(left, sizes), _value_of(right, sizes))
    return sizes[formula] if isinstance(formula, str) else formula


def _where_different(formulas: Formulas) -> dict[str, int] | None:
    """The compiler's algebra says whether there are such sizes, and a search finds small ones."""
    difference = ("-", *formulas)
    if as_dim(_value_of(difference, {name: Var(name) for name in _NAMES})) == 0:
        return None
    # A polynomial that is not zero has no more roots in one name than its degree.
    tries = product(range(1, 2 + _degree_of(difference)), repeat=len(_NAMES))
    named = (dict(zip(_NAMES, sizes, strict=True)) for sizes in tries)
    return next(sizes for sizes in named if _value_of(difference, sizes))


def _degree_of(formula: Formula) -> int:
    if not isinstance(formula, tuple):
        return int(isinstance(formula, str))
    degrees = [_degree_of(part) for part in _parts_of(formula)]
    return sum(degrees) if formula[0] == "*" else max(degrees)


def _both(formulas: Formulas) -> str:
    def spelled(formula: Formula) -> str:
        if not isinstance(formula, tuple):
            return str(formula)
        parts = (f"({spelled(p)})" if _parts_of(p) else spelled(p) for p in _parts_of(formula))
        return f" {formula[0]} ".join(parts)

    return " and ".join(f"`{spelled(formula)}`" for formula in formulas)


def _random_formulas(random: np.random.Generator) -> Formulas:
    """The two sides of a law of algebra, or of a well-known mistake, about three random parts."""

    def part() -> Formula:
        leaves: list[Formula] = [*_NAMES, 2, 3]
        left, right = (leaves[at] for at in random.integers(len(leaves), size=2))
        return str(random.choice(list(_ARITHMETIC))), left, right

    a, b, c = part(), part(), part()
    pairs: list[Formulas] = [
        (("*", a, ("+", b, c)), ("+", ("*", c, a), ("*", a, b))),
        (("*", ("*", a, b), c), ("*", b, ("*", c, a))),
        (("*", ("+", a, b), ("-", a, b)), ("-", ("*", a, a), ("*", b, b))),
        (("-", a, ("-", b, c)), ("-", ("+", c, a), b)),
        (("-", a, ("-", b, c)), ("-", ("-", a, b), c)),
        (("*", a, ("+", b, c)), ("+", ("*", a, b), c)),
    ]
    return pairs[random.integers(len(pairs))]


normal_form = _Normalising(
    "shapes.normal_form",
    cases=[
        (("+", "n", "m"), ("+", "m", "n")),
        (("*", "n", "m"), ("*", "m", "n")),
        (("*", ("+", "n", "m"), 4), ("+", ("*", "n", 4), ("*", 4, "m"))),
        (("+", ("-", "n", "n"), 3), 3),
        (("*", 0, "n"), 0),
        (("+", "n", "n"), ("*", "n", "n")),
        (("*", "n", "n"), "n"),
        (("-", "n", "m"), ("-", "m", "n")),
    ],
    generate=_random_formulas,
    generated=12,
    points=3,
    hints=(
        "Multiplied out, any formula is a sum of terms such as 4·m·n·n. How could you store that?",
        'Try a dictionary from a sorted tuple of names to a number: `{("m", "n", "n"): 4, (): 1}` '
        "is 4·m·n·n + 1. Find the dictionaries of a tuple's two parts by recursion.",
        "To add, add the numbers under equal keys. To multiply, pair each term on the left with "
        "each on the right, and join and sort their keys. Last, drop the terms whose number is 0.",
    ),
)
