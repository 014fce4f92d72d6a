"""Judge one case, and shrink one that fails. This runs in the child process."""

import io
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout, suppress
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

from tensorglass.compiler.diagnostics.report import Rewrite, reporting
from tensorglass.compiler.driver.checking.cases import Case
from tensorglass.runtime.core.dtypes import dtype_name
from tensorglass.runtime.core.errors import Error
from tensorglass.workbench.course.base import Exercise
from tensorglass.workbench.course.judging.limits import OutOfTimeError, time_limit
from tensorglass.workbench.course.judging.lines import line_that_raised
from tensorglass.workbench.course.judging.rewrites import inferred_rewrites
from tensorglass.workbench.course.report import QUESTIONS, Counterexample
from tensorglass.workbench.views.static import shortened

DO_NOTHING = "do nothing"  # stands for the answer that `Exercise.do_nothing` describes

_MOST_TRIALS = 120  # a count, so that the same answer always gets the same counterexample
_MOST_CHARACTERS = 20_000
_MOST_CONSTANT_BYTES = 100_000
_MOST_REWRITES = 12


@dataclass
class Trial:
    case: Any
    result: Any = None
    failed: str = ""
    message: str = ""
    cause: tuple[object, ...] = ()  # its symptom, or an exception's type and line
    printed: str = ""
    rewrites: list[Rewrite] = field(default_factory=list)

    @property
    def is_out_of_time(self) -> bool:
        return OutOfTimeError in self.cause


class _Printed(io.StringIO):
    """Keeps only the start, since a loop may print without end."""

    def write(self, text: str) -> int:
        super().write(text[: max(0, 2000 - self.tell())])
        return len(text)


def try_case(exercise: Exercise, answer: Any, case: Any) -> Trial:
    trial, printed, question = Trial(case), _Printed(), "validity"
    is_answering = True
    try:
        with redirect_stdout(printed), redirect_stderr(printed), reporting(True) as report:
            trial.rewrites = report.rewrites
            with time_limit(exercise.seconds):
                if isinstance(answer, str) and answer == DO_NOTHING:
                    trial.result = exercise.do_nothing(_copy_of(case))
                else:
                    trial.result = exercise.attempt(answer, _copy_of(case))
        is_answering = False
        with time_limit(3 * exercise.seconds):
            for question in QUESTIONS:
                if message := getattr(exercise, question)(case, trial.result):
                    trial.failed, trial.message = question, shortened(str(message), 2000)
                    trial.cause = (exercise.symptom(trial.message),)
                    break
    except BaseException as error:
        line = line_that_raised(error)
        trial.failed, trial.cause = question, (type(error), line)
        what = _explained(error, exercise)
        trial.message = what + f"\nAt {line}" * bool(line)
        if not is_answering:
            trial.message = f"The answer's result could not be judged. {what}"
    trial.printed = printed.getvalue()
    return trial


def _copy_of(case: Any) -> Any:
    """IR never changes, and its nodes are known by their identity, so it is not copied."""
    if isinstance(case, Case):
        return Case(case.module, deepcopy(case.inputs))
    if type(case) in (list, tuple, set):
        return type(case)(map(_copy_of, case))
    if type(case) is dict:
        return {key: _copy_of(value) for key, value in case.items()}
    return case.copy() if hasattr(case, "__array__") else case


def _explained(error: BaseException, exercise: Exercise) -> str:
    if isinstance(error, OutOfTimeError):
        return f"It was still running after {exercise.seconds:g} s. Is there an endless loop?"
    if isinstance(error, MemoryError):
        return f"It asked for more than {exercise.megabytes:g} MB of memory."
    words = f"{error.cause} {error.remedy}" if isinstance(error, Error) else str(error)
    return shortened(f"{type(error).__name__}: {words}".strip().removesuffix(":"), 2000)


def ever_smaller(exercise: Exercise, answer: Any, first: Trial) -> Iterator[Trial]:
    """Take the first idea that fails in the same way, and start again from that."""
    best, ideas = first, exercise.smaller(first.case)
    for _ in range(_MOST_TRIALS):
        if (idea := next(ideas, None)) is None:
            return
        trial = try_case(exercise, answer, idea)
        if trial.is_out_of_time:
            return
        if (trial.failed, trial.cause) == (best.failed, best.cause):
            best, ideas = trial, exercise.smaller(idea)
            yield best


def counterexample(exercise: Exercise, label: str, trial: Trial, is_shrunk: bool) -> Counterexample:
    sections: dict[str, str] = {}
    constants: dict[str, Any] = {}
    texts, rewrites = ["", ""], trial.rewrites
    # The result may be too malformed to describe or to print.
    for result in (trial.result, None):
        with suppress(Exception):
            sections = exercise.describe(trial.case, result)
            break
    with suppress(Exception):
        before, after = exercise.programs(trial.case, trial.result) or (None, None)
        for side, module in enumerate((before, after)):
            if module is not None:
                texts[side] = shortened(str(module), _MOST_CHARACTERS)
                constants |= {
                    name: [dtype_name(array.dtype), array.shape, array.tobytes().hex()]
                    for name, array in module.constants.items()
                    if array.nbytes <= _MOST_CONSTANT_BYTES
                }
        if before is not None and after is not None and trial.failed == "equivalence":
            rewrites = rewrites or inferred_rewrites(before, after)
    if trial.printed:
        sections["Printed"] = trial.printed.rstrip()
    return Counterexample(
        label,
        trial.failed,
        trial.message,
        is_shrunk,
        {title: shortened(str(text), _MOST_CHARACTERS) for title, text in sections.items()},
        texts[0],
        texts[1],
        constants,
        [[each.rule, each.before, each.after] for each in rewrites[:_MOST_REWRITES]],
    )
