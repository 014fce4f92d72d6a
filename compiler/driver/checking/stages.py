"""Run the module after each step, and compare its results with those of the source.

Interpreting loops is slow, and a model calls each kernel many times. So a changed kernel is run on
the real arguments of its first call only. If it gives what its earlier form gave, that earlier and
quicker form stands in for it from then on. If not, the whole program runs with it, and decides.
A kernel with a great deal of arithmetic is first tried as native code, which can only acquit it.

A step is therefore only ever blamed for a wrong result of the whole program. And a fault that
these shortcuts miss is not put down to code generation: if the executable is wrong while every
step seemed right, the interpreter runs the steps again, whole.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from tensorglass.compiler.arith.dims import evaluate_dim
from tensorglass.compiler.driver.checking.cases import Case, Run, cut, run_case
from tensorglass.compiler.driver.checking.faults import Fault, compare, fault_of
from tensorglass.compiler.driver.checking.native import run_as_it_stands, run_native
from tensorglass.compiler.driver.checking.work import Work
from tensorglass.compiler.ir.calls import bind_sizes, explicit_sizes
from tensorglass.compiler.ir.graph import Binding, FunctionRef
from tensorglass.compiler.ir.loops import Kernel
from tensorglass.compiler.ir.module import Function, IRModule, main_of
from tensorglass.compiler.ir.verifier import verify
from tensorglass.compiler.passes.infrastructure.call_graph import callees_of
from tensorglass.compiler.passes.infrastructure.records import PassRecord
from tensorglass.compiler.passes.rewriting.rewriter import is_planned
from tensorglass.runtime.core.closeness import largest_error
from tensorglass.runtime.core.dtypes import Array
from tensorglass.runtime.core.errors import Error
from tensorglass.runtime.core.wording import counted
from tensorglass.runtime.executable import Executable
from tensorglass.runtime.vm.machine import self_contained

# From here up, compiling a kernel takes much less time than interpreting it.
HEAVY_FLOPS = 10_000_000

# For each kernel's name: the kernel, and the function that was seen to compute the same.
StandIns = dict[str, tuple[Function, Function]]


@dataclass(frozen=True)
class Verdict:
    """What the check found at one step."""

    name: str
    outcome: Literal["unchanged", "agrees", "wrong", "not run"]
    detail: str = ""  # what was run, or what went wrong
    error: float | None = None  # the largest absolute difference


def with_stand_ins(module: IRModule, stand_ins: StandIns) -> IRModule:
    has_plan, chosen = any(map(is_planned, module.graphs)), []
    for name, (real, quick) in stand_ins.items():
        if module.functions.get(name) == real:
            # The plan of memory relies on what the real kernel allows.
            if has_plan and isinstance(quick, Kernel) and isinstance(real, Kernel):
                quick = replace(quick, in_place=real.in_place)
            chosen.append(quick)
    return module.with_functions(chosen)


class StageCheck:
    """`verdicts` grows as the work goes on. If there is a `fault`, the last one is its step."""

    def __init__(
        self, source: Case, steps: Sequence[PassRecord], executable: Executable | None
    ) -> None:
        self.source = source
        self.steps = steps
        self.executable = executable  # made by the last step
        self.verdicts: list[Verdict] = []
        self.fault: Fault | None = None
        self.expected: tuple[Array, ...] = ()
        self.actual: tuple[Array, ...] = ()  # what the wrong step gave, if it ran
        self.stand_ins: StandIns = {}  # for the last module that was right
        self.suspects: list[str] = []  # the kernels of the last step that gave something new
        self._took_a_shortcut = False

    def run(self) -> Work[None]:
        yield from self._check_all(may_sample=True)
        is_native_wrong = self.fault and self.executable and len(self.verdicts) == len(self.steps)
        if is_native_wrong and self._took_a_shortcut:
            last = Case(self.steps[-1].after, self.source.inputs)
            if not (yield from _gives(last, self.expected, "the last module, whole")):
                yield from self._check_all(may_sample=False)

    def _check_all(self, may_sample: bool) -> Work[None]:
        self.verdicts, self.fault, self.actual, self.stand_ins = [], None, (), {}
        self._latest = yield from self._run_whole(self.source.module, "the source")
        self.expected = self._latest.results
        for step in self.steps:
            self.suspects = []
            if self.executable and step is self.steps[-1]:
                yield "native code"
                verdict = self._check_native(step.name, self.executable)
            elif step.after.functions == step.before.functions:
                verdict = Verdict(step.name, "unchanged")
            else:
                verdict = yield from self._check_step(step, may_sample)
            self.verdicts.append(verdict)
            if self.fault:
                return

    def _check_step(self, step: PassRecord, may_sample: bool) -> Work[Verdict]:
        try:
            verify(step.after)
        except Error as error:
            return self._wrong(step.name, fault_of("invalid IR", error))
        before = with_stand_ins(step.before, self.stand_ins)
        errors: dict[str, float] = {}
        if may_sample:
            errors = yield from self._compare_kernels(step, before)
        stand_ins = self.stand_ins | {name: (step.after[name], before[name]) for name in errors}
        after = with_stand_ins(step.after, stand_ins)
        if after.functions == before.functions:
            detail = counted(len(errors), "changed kernel")
            verdict = Verdict(step.name, "agrees", detail, max(errors.values(), default=0.0))
        else:
            try:
                run = yield from self._run_whole(after, step.name)
            except Exception as error:
                return self._wrong(step.name, fault_of("fails when run", error))
            verdict = self._judge(step.name, run.results, "whole program")
            self._latest = run
        if not self.fault:
            self.stand_ins = stand_ins
        return verdict

    def _compare_kernels(self, step: PassRecord, before: IRModule) -> Work[dict[str, float]]:
        """The changed kernels that still give what they gave, each with its largest error."""
        calls, errors = _first_calls(before), {}
        changed = [
            kernel
            for kernel in step.after.kernels
            if kernel.name in calls
            and kernel != step.before[kernel.name]
            and _can_stand_in(before[kernel.name], kernel)
        ]
        called = [name for graph in before.graphs for name in callees_of(graph)]
        self._took_a_shortcut |= bool(changed) and len(set(called)) < len(called)
        for number, kernel in enumerate(changed, start=1):
            call = calls[kernel.name]
            case = cut(before.with_functions([kernel]), self._latest, [call], call.results)
            expected = [self._latest.values[result.name] for result in call.results]
            activity = f"{step.name}, kernel {number} of {len(changed)}"
            yield activity
            results = None
            if self._flops(kernel, call) >= HEAVY_FLOPS:
                self._took_a_shortcut = True
                results = _gives_natively(case, expected)
            results = results or (yield from _gives(case, expected, activity))
            if results:
                errors[kernel.name] = _error(results, expected)
            else:
                self.suspects.append(kernel.name)
        return errors

    def _flops(self, kernel: Kernel, call: Binding) -> int:
        sizes = bind_sizes(kernel, [arg.type for arg in call.args], call.attrs)
        values = {size: evaluate_dim(dim, self._latest.sizes) for size, dim in sizes.items()}
        try:
            return 0 if kernel.flops is None else evaluate_dim(kernel.flops, values)
        except KeyError:  # it was counted when the kernel still had another size
            return 0

    def _run_whole(self, module: IRModule, activity: str) -> Work[Run]:
        watched = set(map(id, _first_calls(module).values()))
        case = Case(module, self.source.inputs)
        return run_case(case, activity, lambda binding: id(binding) in watched)

    def _check_native(self, name: str, executable: Executable) -> Verdict:
        try:
            machine = self_contained(executable)
        except Error as error:  # it was built for another processor
            return Verdict(name, "not run", error.cause)
        try:
            results = run_native(machine, self.source.inputs)
        except Error as error:
            return self._wrong(name, fault_of("fails when run", error))
        return self._judge(name, results, "native code")

    def _judge(self, name: str, results: Sequence[Array], detail: str) -> Verdict:
        fault = compare(results, self.expected)
        self.actual = tuple(results) if fault else ()
        if fault and fault.kind == "wrong type":
            return self._wrong(name, fault)
        error = _error(results, self.expected)
        return self._wrong(name, fault, error) if fault else Verdict(name, "agrees", detail, error)

    def _wrong(self, name: str, fault: Fault, error: float | None = None) -> Verdict:
        self.fault = fault
        return Verdict(name, "wrong", fault.message, error)


def _gives(case: Case, expected: Sequence[Array], activity: str) -> Work[Sequence[Array] | None]:
    """The results of a case, if they are those expected."""
    try:
        run = yield from run_case(case, activity)
    except Exception:
        return None
    return None if compare(run.results, expected) else run.results


def _gives_natively(case: Case, expected: Sequence[Array]) -> Sequence[Array] | None:
    try:
        results = run_as_it_stands(case)
    except Exception:
        return None
    return None if compare(results, expected) else results


def _first_calls(module: IRModule) -> dict[str, Binding]:
    backwards = reversed(main_of(module).bindings)
    return {each.op.name: each for each in backwards if isinstance(each.op, FunctionRef)}


def _can_stand_in(old: Function, new: Kernel) -> bool:
    def interface(function: Function) -> object:
        return function.input_types, function.result_types, set(explicit_sizes(function))

    return not callees_of(old) and interface(old) == interface(new)


def _error(actual: Sequence[Array], expected: Sequence[Array]) -> float:
    return max(map(largest_error, actual, expected), default=0.0)
