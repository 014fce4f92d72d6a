"""`trace.blame()`: which pass is wrong, and a small program that shows it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from tensorglass.compiler.codegen.executable import GenerateCode
from tensorglass.compiler.driver.checking.cases import Case
from tensorglass.compiler.driver.checking.faults import Fault, fault_of
from tensorglass.compiler.driver.checking.inputs import given_inputs, seeded_inputs
from tensorglass.compiler.driver.checking.reduction import Reduction
from tensorglass.compiler.driver.checking.reproducer import write_reproducer
from tensorglass.compiler.driver.checking.stages import StageCheck, Verdict
from tensorglass.compiler.driver.checking.trials import Trial, apply_pass
from tensorglass.compiler.driver.checking.work import Work, finish
from tensorglass.compiler.driver.editing import EditIR
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.passes.infrastructure.base import Pass
from tensorglass.compiler.passes.infrastructure.context import PassContext
from tensorglass.compiler.passes.infrastructure.records import PassRecord
from tensorglass.compiler.passes.infrastructure.sequential import Sequential, plan_passes
from tensorglass.compiler.passes.loops.insert_checks import RecheckKernels
from tensorglass.runtime.core.dtypes import Array
from tensorglass.runtime.core.errors import BadValueError

if TYPE_CHECKING:
    from tensorglass.compiler.driver.tracing import Trace


class Blame:
    """What a check found. It fills in as `investigate` runs, and is true at every moment."""

    def __init__(self, context: PassContext, given: tuple[Array, ...] | None) -> None:
        self.context = context
        self.is_seeded = given is None
        self.source_inputs = given
        self.is_finished = False
        self.step: int | None = None  # the first wrong one; len(trace.steps) if its pass raised
        self.name: str | None = None
        self.fault: Fault | None = None
        self.guilty: Pass | None = None
        self.reduction: Reduction | None = None
        self._check: StageCheck | None = None

    @property
    def verdicts(self) -> list[Verdict]:
        """One for each step so far. None follow the first wrong one."""
        verdicts = list(self._check.verdicts) if self._check else []
        if self.name and self.fault and self.step == len(verdicts):
            verdicts.append(Verdict(self.name, "wrong", self.fault.message))
        return verdicts

    @property
    def trial(self) -> Trial | None:
        """The smallest counterexample so far."""
        return self.reduction.best if self.reduction else None

    @property
    def module(self) -> IRModule | None:
        """The reduced program, on which the guilty pass alone goes wrong."""
        return self.trial.case.module if self.trial else None

    @property
    def inputs(self) -> tuple[Array, ...]:
        return self.trial.case.inputs if self.trial else ()

    @property
    def reproducer(self) -> str:
        """A script that raises until the pass is mended."""
        if not self.trial or not self.guilty or not self.trial.case.takes_tensors:
            return ""
        return write_reproducer(self.trial, self.guilty, self.context)

    def __repr__(self) -> str:
        if self.fault is None:
            skipped = "".join(f" {v.detail}" for v in self.verdicts if v.outcome == "not run")
            if self.is_finished and not skipped:
                return f"No pass changes the result: all {len(self.verdicts)} steps are right."
            return f"The check is incomplete, but found no wrong step.{skipped}"
        lines = [f"{self.name} (step {self.step}): {self.fault.kind}.", self.fault.message]
        if self.trial and self.reduction and self.reduction.has_reduced:
            lines += [*map(str, self.trial.rewrites[:5]), "", str(self.module)]
        return "\n".join(lines)

    def investigate(self, trace: Trace) -> Work[None]:
        if trace.is_running:
            raise BadValueError("The compilation is still running.", remedy="Wait for its end.")
        if self.source_inputs is None:
            self.source_inputs = yield from seeded_inputs(trace.source)
        check = self._check = _stage_check(trace, self.source_inputs)
        yield from check.run()
        if whole := self._accuse(trace, check):
            assert self.guilty
            assert self.fault
            reduction = Reduction(self.guilty, self.context, whole, self.fault, check.stand_ins)
            self.reduction = reduction
            # A hand edit of main is the same text whatever it is given, so nothing can be cut.
            keeps_main = whole.after and whole.after.functions.get("main") is whole.case.main
            if keeps_main or not isinstance(self.guilty, EditIR):
                yield from reduction.run(check.suspects)
        self.is_finished = True

    def _accuse(self, trace: Trace, check: StageCheck) -> Trial | None:
        """Name the guilty step, if there is one, and return its trial on the whole program."""
        inputs = check.source.inputs
        if check.fault:
            self.step = len(check.verdicts) - 1
            record = trace.steps[self.step]
            self.name, self.fault = record.name, check.fault
            self.guilty = _pass_of(trace, self.step, record.name)
            whole = Trial(Case(record.before, inputs), check.fault, record.after, record.rewrites)
            return replace(whole, expected=check.expected, actual=check.actual)
        if trace.failure is None:
            return None
        if not isinstance(trace.failure.error, Exception):
            raise BadValueError("The compilation was interrupted.", remedy="Run it again.")
        self.step, self.name = len(trace.steps), trace.failure.name
        self.guilty = _pass_of(trace, self.step, self.name)
        received = trace.steps[-1].after if trace.steps else trace.source
        # Running it again tells a pass that raises from one whose result the verifier refuses.
        whole = apply_pass(self.guilty, self.context, Case(received, inputs))
        self.fault = whole.fault or fault_of("raises", trace.failure.error)
        return replace(whole, fault=self.fault)


def blame(trace: Trace, inputs: Sequence[object], by_name: Mapping[str, object]) -> Blame:
    given = given_inputs(trace.source, inputs, by_name) if inputs or by_name else None
    # Kept from the start, so that an interruption loses nothing.
    found = trace.last_blame = Blame(trace.context, given)
    finish(found.investigate(trace))
    return found


def first_wrong_step(
    trace: Trace, inputs: Sequence[object], by_name: Mapping[str, object]
) -> PassRecord | None:
    check = _stage_check(trace, given_inputs(trace.source, inputs, by_name))
    finish(check.run())
    return trace.steps[len(check.verdicts) - 1] if check.fault else None


def _stage_check(trace: Trace, inputs: tuple[Array, ...]) -> StageCheck:
    executable = None if trace.failure else trace.executable
    return StageCheck(Case(trace.source, inputs), trace.steps, executable)


def _pass_of(trace: Trace, step: int, name: str) -> Pass:
    """The pass that made a step. The plan may hold it inside a Sequential, and more than once."""
    if name == RecheckKernels.info.name:
        return RecheckKernels(trusted=IRModule())
    planned = trace.pass_at(step)
    if isinstance(planned, GenerateCode):
        return GenerateCode(planned.target)  # the trace's own must keep its executable
    namesakes = [each for each in _members(planned, trace.context) if each.info.name == name]
    earlier = [at for at in range(step) if trace.steps[at].name == name]
    turn = sum(trace.pass_at(at) is planned for at in earlier)
    return namesakes[turn % len(namesakes)] if namesakes else planned


def _members(planned: Pass, context: PassContext) -> Iterator[Pass]:
    if isinstance(planned, Sequential):
        for member in plan_passes(planned.passes, context):
            yield from _members(member, context)
    else:
        yield planned
