"""Shrink a case on which a pass goes wrong, to a small one on which it goes wrong in the same way.

Every idea for a smaller case is put to a trial, and kept only if the fault is still the same. So
no idea needs to be sound, and whenever the work stops, `best` is a true counterexample.

    1. Guess: one rewrite's bindings, or one call of a kernel, are often all that it takes.
    2. Delta debugging: drop halves of the bindings, then quarters, and so on. Then the results.
    3. Shorten the tensors' axes.
    4. Swap what data is still large for seeded random data, which one line of Python can make.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice, product
from typing import TypeVar

from tensorglass.compiler.driver.checking import shrinking
from tensorglass.compiler.driver.checking.cases import Case, cut, outputs_of, run_case
from tensorglass.compiler.driver.checking.faults import Fault
from tensorglass.compiler.driver.checking.stages import StandIns, with_stand_ins
from tensorglass.compiler.driver.checking.trials import Trial, run_trial
from tensorglass.compiler.driver.checking.work import Work
from tensorglass.compiler.ir.calls import explicit_sizes
from tensorglass.compiler.ir.graph import Binding, FunctionRef, GraphFunction
from tensorglass.compiler.ir.values import Constant, Operand
from tensorglass.compiler.passes.infrastructure.base import Pass
from tensorglass.compiler.passes.infrastructure.call_graph import keep_reachable
from tensorglass.compiler.passes.infrastructure.context import PassContext
from tensorglass.runtime.core.wording import counted

T = TypeVar("T")

MOST_TRIALS = 400
MOST_SECONDS = 120
_MOST_GUESSES = 40
_LENGTHS = (1, 2, 3, 5, 9, 17, 33, 65)  # one past each width of vector, so that tails survive


class Reduction:
    def __init__(
        self, guilty: Pass, context: PassContext, whole: Trial, fault: Fault, stand_ins: StandIns
    ) -> None:
        self.guilty = guilty
        self.context = context
        self.fault = fault
        self.stand_ins = stand_ins
        self.whole = self.best = whole
        self.trials = 0
        self.was_cut_short = False
        self._deadline = time.monotonic() + MOST_SECONDS

    @property
    def has_reduced(self) -> bool:
        return self.best is not self.whole

    @property
    def is_exhausted(self) -> bool:
        return self.trials >= MOST_TRIALS or time.monotonic() > self._deadline

    def run(self, suspects: Sequence[str]) -> Work[None]:
        """`suspects` names the kernels to try first."""
        if not self.whole.case.takes_tensors:
            return
        yield from self._cut_main(suspects)
        while (yield from self._enter_callee()):
            yield from self._cut_main(suspects)
        while (yield from self._shorten_axes()):
            pass
        yield from self._seed_large_data()
        self.was_cut_short = self.is_exhausted

    def _keeps(self, case: Case) -> Work[bool]:
        """Whether a case shows the fault. If it does, it is the best so far."""
        if not case.takes_tensors:
            return False
        self.trials += 1
        count = len(self.best.case.main.bindings)
        activity = f"reducing, {counted(count, 'binding')} left (trial {self.trials})"
        trial = yield from run_trial(self.guilty, self.context, case, self.stand_ins, activity)
        if trial.fault is None or not trial.fault.is_same_as(self.fault):
            return False
        self.best = trial
        return True

    def _cut_main(self, suspects: Sequence[str]) -> Work[None]:
        start = self.best
        module, main = start.case.module, start.case.main
        quick = replace(start.case, module=with_stand_ins(module, self.stand_ins))
        run = yield from run_case(quick, "recording values", lambda binding: True)

        def keeps_bindings(kept: Sequence[Binding]) -> Work[bool]:
            return self._keeps(cut(module, run, kept, outputs_of(main, kept)))

        bindings: Sequence[Binding] = main.bindings
        for guess in islice(_guesses(start, suspects), _MOST_GUESSES):
            if not self.is_exhausted and (yield from keeps_bindings(guess)):
                bindings = guess
                break
        bindings = yield from self._minimise(bindings, keeps_bindings, fewest=0)
        if self.best is start and not (yield from keeps_bindings(bindings)):
            return  # even dropping the unused parameters and functions hides the fault

        def keeps_results(results: Sequence[Operand]) -> Work[bool]:
            return self._keeps(cut(module, run, bindings, results))

        yield from self._minimise(outputs_of(main, bindings), keeps_results, fewest=1)

    def _minimise(
        self, items: Sequence[T], keeps: Callable[[Sequence[T]], Work[bool]], fewest: int
    ) -> Work[Sequence[T]]:
        """Drop ever shorter runs of items, latest first, until no single one can go."""
        length = -(-len(items) // 2)
        while length and not self.is_exhausted:
            count = len(items)
            for start in reversed(range(0, count, length)):
                rest = [*items[:start], *items[start + length :]]
                if len(rest) >= fewest and not self.is_exhausted and (yield from keeps(rest)):
                    items = rest
            if length == 1 and len(items) == count:
                break
            length = -(-min(length, len(items)) // 2)
        return items

    def _enter_callee(self) -> Work[bool]:
        """If all that is left is a call of a graph function, make that function the main one."""
        case = self.best.case
        if self.is_exhausted or len(case.main.bindings) != 1:
            return False
        [call] = case.main.bindings
        callee = case.module[call.op.name] if isinstance(call.op, FunctionRef) else None
        if not isinstance(callee, GraphFunction) or callee.is_fused or explicit_sizes(callee):
            return False
        given = dict(zip(case.main.params, case.inputs, strict=True))
        inputs = tuple(arg.data if isinstance(arg, Constant) else given[arg] for arg in call.args)
        module = case.module.with_functions([replace(callee, name="main")])
        return (yield from self._keeps(Case(keep_reachable(module, ["main"]), inputs)))

    def _shorten_axes(self) -> Work[bool]:
        """One round over the axes. True if any got shorter."""
        start = self.best
        for axes in shrinking.axis_groups(start.case):
            longest = min(shrinking.length_of(self.best.case, axis) for axis in axes)
            for length, from_end in product(sorted({*_LENGTHS, longest // 2}), (False, True)):
                if 0 < length < longest and not self.is_exhausted:
                    smaller = shrinking.resized(self.best.case, axes, length, from_end)
                    if smaller and (yield from self._keeps(smaller)):
                        break
        return self.best is not start

    def _seed_large_data(self) -> Work[None]:
        for position, (_, array) in enumerate(shrinking.tensors_of(self.best.case)):
            if array.size > shrinking.MOST_SPELLED and not self.is_exhausted:
                seeded, _ = shrinking.seeded_like(array, seed=position)
                yield from self._keeps(shrinking.with_arrays(self.best.case, {position: seeded}))


def _guesses(whole: Trial, suspects: Sequence[str]) -> Iterator[list[Binding]]:
    """The first call of each suspect, the bindings of each rule's first rewrite, other calls."""
    bindings = whole.case.main.bindings
    calls: dict[str, Binding] = {}
    for binding in bindings:
        if isinstance(binding.op, FunctionRef):
            calls.setdefault(binding.op.name, binding)
    yield from ([calls[name]] for name in suspects if name in calls)
    rules = set()
    for rewrite in whole.rewrites:
        if rewrite.rule not in rules and (origins := set(rewrite.origins)):
            rules.add(rewrite.rule)
            yield [binding for binding in bindings if not origins.isdisjoint(binding.origins)]
    yield from ([call] for name, call in calls.items() if name not in suspects)
