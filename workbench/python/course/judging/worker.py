"""A whole check: every case, a counterexample, and the marks."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import wait
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import partial
from importlib import import_module
from math import floor
from threading import Lock
from typing import Any

import cloudpickle

from tensorglass.compiler.diagnostics.progress import report_progress, showing_progress
from tensorglass.compiler.driver.pickling import pickled
from tensorglass.compiler.driver.processes import POLL_SECONDS, Lost, Process
from tensorglass.compiler.ops.copying import users_operators
from tensorglass.runtime.core.errors import BadTypeError, BadValueError, Error
from tensorglass.workbench.course.base import Exercise
from tensorglass.workbench.course.judging import lines
from tensorglass.workbench.course.judging.cases import (
    DO_NOTHING,
    Trial,
    counterexample,
    ever_smaller,
    try_case,
)
from tensorglass.workbench.course.judging.limits import limit_memory, run_in_child, time_limit
from tensorglass.workbench.course.report import NOT_RUN, QUESTIONS, Counterexample, Outcome, Report

_MOST_LOST = 3  # after so many cases that hang or crash, the rest are not run

_worker, _in_use = Process(), Lock()


@dataclass(frozen=True)
class Job:
    """All that the child needs. The worker never opens it, so no answer can leave a mark there."""

    name: str
    exercise: bytes  # with its cases, and the operators that their text may name
    answer: bytes
    labels: Sequence[str]
    cells: lines.Cells
    folder: str
    paths: Sequence[str]

    def open(self) -> tuple[Exercise, dict[str, Any]]:
        os.chdir(self.folder)
        sys.path[:] = self.paths
        lines.learn_cells(self.cells)
        exercise, cases, _ = cloudpickle.loads(self.exercise)
        limit_memory(exercise.megabytes)
        return exercise, cases


def judge(exercise: Exercise, answer: Any, cases: dict[str, Any]) -> Report:
    try:
        data = pickled(answer, "The answer, or something that it uses,")
    except BadTypeError as error:
        return refused(exercise, cases, f"{error.cause} {error.remedy}")
    with _job(exercise, data, cases) as job:
        outcomes, failure, share = _check(job)
    marks = exercise.points if failure is None else floor(100 * exercise.points * share) / 100
    return Report(exercise.name, exercise.points, marks, outcomes, failure, tuple(exercise.hints))


def passes_all(exercise: Exercise, answer: Any, cases: dict[str, Any]) -> bool:
    with _job(exercise, pickled(answer, "A wrong answer"), cases) as job:
        items, cause = _from_child(partial(_try_cases, job, job.labels, may_fail=False), job.name)
    return not cause and not any(each["failed"] for each in items)


def refused(exercise: Exercise, cases: dict[str, Any], why: str) -> Report:
    outcomes = tuple(Outcome(label, NOT_RUN) for label in cases)
    failure = Counterexample("", NOT_RUN, why)
    return Report(exercise.name, exercise.points, 0, outcomes, failure, tuple(exercise.hints))


@contextmanager
def _job(exercise: Exercise, answer: bytes, cases: dict[str, Any]) -> Iterator[Job]:
    data = pickled((exercise, cases, users_operators()), f"The exercise {exercise.name}")
    cells = lines.notebook_cells()
    with _in_use, showing_progress("Checking"):
        yield Job(exercise.name, data, answer, list(cases), cells, os.getcwd(), sys.path)


def _check(job: Job) -> tuple[tuple[Outcome, ...], Counterexample | None, float]:
    outcomes, lost = _outcomes(job)
    passed = sum(not each.failed for each in outcomes)
    if passed == len(outcomes):
        return outcomes, None, 1
    worst = next(each for question in QUESTIONS for each in outcomes if each.failed == question)
    examples = _from_child(partial(_shrink, job, worst, worst.case in lost), job.name)[0]
    failure = Counterexample(**examples[-1] if examples else asdict(worst))
    # Cases with nothing to do are traps: they earn no marks, but falling into one costs some.
    idle = replace(job, answer=cloudpickle.dumps(DO_NOTHING))
    free = sum(not each.failed for each in _outcomes(idle)[0]) if passed else 0
    share = max(passed - free, 0) / max(len(outcomes) - free, 1)
    # A compiler that is right nine times in ten is not nine tenths of a compiler.
    return outcomes, failure, share if worst.failed == "goal" else share / 2


def _outcomes(job: Job) -> tuple[tuple[Outcome, ...], list[str]]:
    """An outcome for each case, and the cases that hung or crashed. Those end their child."""
    outcomes: list[Outcome] = []
    lost: list[str] = []
    news = job.name
    while (rest := job.labels[len(outcomes) :]) and len(lost) < _MOST_LOST:
        items, cause = _from_child(partial(_try_cases, job, rest), news)
        outcomes += [Outcome(each["case"], each["failed"], each["message"]) for each in items]
        if cause and len(items) < len(rest):
            outcomes.append(Outcome(rest[len(items)], "validity", cause))
        if cause or items[-1]["is_lost"]:
            lost.append(outcomes[-1].case)
            # The next cases may hang too, so the student is told now.
            why = outcomes[-1].message.replace("\n", " ")
            news = f"{job.name}, after {lost[-1]} failed. {why}"
            report_progress(news)
    why = f"{_MOST_LOST} earlier cases hung or crashed."
    return (*outcomes, *(Outcome(label, NOT_RUN, why) for label in rest)), lost


def _from_child(work: Callable[[], Iterator[Any]], activity: str) -> tuple[list[Any], str]:
    """What `work` yields in a child of the worker, and why it ended early, if it did."""
    try:
        future = _worker.submit(_fork, work)
        while not wait([future], POLL_SECONDS * 5).done:
            report_progress(activity)
    except BaseException:  # an interrupt ends the child too
        _worker.stop()
        raise
    found = _worker.outcome(future, 0)
    return ([], found.message) if isinstance(found, Lost) else found


# This runs in the worker, and the rest in its children.


def _fork(work: Callable[[], Iterator[Any]]) -> tuple[list[Any], str]:
    import_module("tensorglass.compiler.driver.gpu_checking.check")  # once, not in every child
    items, cause = run_in_child(work)
    if items and "error" in items[-1]:
        raise Error(f"The exercise itself is broken.\n{items[-1]['error']}")
    return items, cause


def _try_cases(job: Job, labels: Sequence[str], may_fail: bool = True) -> Iterator[dict[str, Any]]:
    exercise, cases = job.open()
    prepared = {label: _prepared(exercise, cases, label) for label in labels}
    answer = _answer_of(job, exercise)
    for label, case in prepared.items():
        trial = try_case(exercise, answer, case)
        yield {
            **asdict(Outcome(label, trial.failed, trial.message)),
            "is_lost": trial.is_out_of_time,
        }
        if trial.is_out_of_time or (trial.failed and not may_fail):
            return


def _shrink(job: Job, worst: Outcome, is_lost: bool) -> Iterator[dict[str, Any]]:
    """Each counterexample is sent at once, since the next idea may crash the answer."""
    exercise, cases = job.open()
    case = _prepared(exercise, cases, worst.case)
    untried = Trial(case, None, worst.failed, worst.message)
    yield asdict(counterexample(exercise, worst.case, untried, False))
    if is_lost:
        return
    answer = _answer_of(job, exercise)
    first = try_case(exercise, answer, case)
    if first.failed == worst.failed:  # an answer that keeps state may act otherwise now
        yield asdict(example := counterexample(exercise, worst.case, first, False))
        try:
            for trial in ever_smaller(exercise, answer, first):
                yield asdict(example := counterexample(exercise, worst.case, trial, True))
        except Exception as error:
            example.sections["Shrinking stopped"] = repr(error)
            yield asdict(example)


def _prepared(exercise: Exercise, cases: dict[str, Any], label: str) -> Any:
    with time_limit(10 * exercise.seconds):
        try:
            return exercise.prepare(cases[label])
        except Error as error:
            raise BadValueError(f"Its {label} cannot be used. {error}") from None


def _answer_of(job: Job, exercise: Exercise) -> Any:
    """Unpacking imports what the answer uses, such as a file of the student's, which may fail."""
    try:
        with time_limit(10 * exercise.seconds):
            return cloudpickle.loads(job.answer)
    except Exception as error:
        return partial(_raise, error)


def _raise(error: Exception, *args: object) -> None:
    raise error
