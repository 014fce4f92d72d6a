"""Exercises whose cases are programs with inputs."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np

from tensorglass.compiler.driver.checking import shrinking
from tensorglass.compiler.driver.checking.cases import Case, cut, outputs_of, run_case
from tensorglass.compiler.driver.checking.faults import compare
from tensorglass.compiler.driver.checking.inputs import given_inputs, seeded_inputs
from tensorglass.compiler.driver.checking.work import finish
from tensorglass.compiler.ir.builder import as_module
from tensorglass.compiler.ir.graph import Binding
from tensorglass.compiler.ir.module import Function, IRModule
from tensorglass.compiler.ir.values import Operand
from tensorglass.compiler.ir.verifier import verify
from tensorglass.compiler.text.parser import parse
from tensorglass.runtime.core.dtypes import Array
from tensorglass.runtime.core.errors import Error
from tensorglass.workbench.course.base import Exercise

T = TypeVar("T")

_SYMPTOMS = {
    "wrong value": "The new program computes something else.",
    "wrong type": "The new program's results have other types.",
    "fails when run": "The new program fails when it is run.",
}


class ProgramExercise(Exercise):
    """The base of the exercises whose cases are programs.

    A case is IR text, a function or a module, or a pair of one and its inputs.
    """

    def prepare(self, given: Any) -> Case:
        if isinstance(given, Case):
            return given
        program, inputs = given if isinstance(given, tuple) else (given, None)
        module = as_module(parse(program) if isinstance(program, str) else program)
        if not module.graphs and len(module.kernels) == 1:
            module = as_module(module.kernels[0])
        verify(module)
        if inputs is None:
            return Case(module, finish(seeded_inputs(module)))
        return Case(module, given_inputs(module, inputs, {}))

    def smaller(self, case: Case) -> Iterator[Case]:
        """The moves of `trace.blame()`: fewer bindings, fewer results, shorter axes."""
        module, main = case.module, case.main
        if not case.takes_tensors or subject_of(case) is not main:
            return
        run = finish(run_case(case, "", lambda binding: True))
        ideas: list[tuple[Sequence[Binding], Sequence[Operand]]] = []
        ideas += [(kept, outputs_of(main, kept)) for kept in without_runs(main.bindings)]
        ideas += [(main.bindings, kept) for kept in without_runs(main.results)]
        for bindings, results in ideas:
            if results:
                yield from _if_valid(cut(module, run, bindings, results))
        for axes in shrinking.axis_groups(case):
            for length in range(1, min(4, *(shrinking.length_of(case, axis) for axis in axes))):
                yield from _if_valid(shrinking.resized(case, axes, length, from_end=False))

    def symptom(self, message: str) -> object:
        return next((each for each in _SYMPTOMS.values() if message.startswith(each)), None)

    def describe(self, case: Case, result: Any) -> dict[str, str]:
        return {} if result is None else {"Your result": repr(result)}

    def programs(self, case: Case, result: Any) -> tuple[IRModule, IRModule | None]:
        return case.module, None


def subject_of(case: Case) -> Function:
    """What an answer is given: main, or the lone kernel if main does nothing but call that."""
    kernels, bindings = case.module.kernels, case.main.bindings
    is_wrapped = len(kernels) == len(bindings) == 1 and bindings[0].op.name == kernels[0].name
    return kernels[0] if is_wrapped else case.main


def without_runs(items: Sequence[T]) -> Iterator[Sequence[T]]:
    """The items less a half of them, then less a quarter, and so on down to less one."""
    length = len(items)
    while length > 1:
        length = -(-length // 2)
        for start in reversed(range(0, len(items), length)):
            yield [*items[:start], *items[start + length :]]


def difference(case: Case, after: IRModule) -> str | None:
    """How the results of a changed program differ from the case's own, if they do."""
    if after.functions == case.module.functions:
        return None
    try:
        actual = _results(after, case)
    except Error as error:
        return f"{_SYMPTOMS['fails when run']} {error.cause}"
    fault = compare(actual, _results(case.module, case))
    return f"{_SYMPTOMS[fault.kind]} {fault.message}" if fault else None


def values_shown(case: Case, after: IRModule) -> dict[str, str]:
    """The inputs and both results, if those differ."""
    if not case.takes_tensors or not difference(case, after):
        return {}
    names = [param.name for param in case.main.params]
    sections = {"Inputs": _listed(names, case.inputs)}
    for title, module in {"Expected": case.module, "Actual": after}.items():
        with suppress(Error):
            names = [each.name for each in Case(module, ()).main.results]
            sections[title] = _listed(names, _results(module, case))
    return sections


def _results(module: IRModule, case: Case) -> tuple[Array, ...]:
    return finish(run_case(Case(module, case.inputs), "")).results


def _listed(names: Sequence[str], arrays: Sequence[Array]) -> str:
    return "\n".join(
        f"{name} = " + np.array2string(array, 80, 5, False, ", ", f"{name} = ", threshold=40)
        for name, array in zip(names, arrays, strict=False)
    )


def _if_valid(case: Case | None) -> list[Case]:
    """A program that is wrong to begin with shows no fault of an answer."""
    if case is None or not case.takes_tensors:
        return []
    try:
        _results(case.module, case)
    except Error:
        return []
    return [case]
