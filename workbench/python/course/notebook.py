"""What a lesson's cells call. An answer is found by its exercise's name, whatever cell it is in."""

import os
import pkgutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib import import_module
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from tensorglass.compiler.text.source import suggestion
from tensorglass.runtime.core.errors import BadTypeError, BadValueError, Error, UnknownNameError
from tensorglass.workbench.course import catalog
from tensorglass.workbench.course.base import KNOWN, Exercise, as_list
from tensorglass.workbench.course.feedback import feedback_html
from tensorglass.workbench.course.judging.cases import DO_NOTHING
from tensorglass.workbench.course.judging.worker import judge, passes_all, refused
from tensorglass.workbench.course.report import Report
from tensorglass.workbench.widgets.live_passes import is_in_kernel

Answer = TypeVar("Answer")

_answers: dict[str, Any] = {}
_checked_cases: WeakKeyDictionary[Exercise, dict[str, Any]] = WeakKeyDictionary()


def exercise(name: str | Exercise) -> Exercise:
    """The exercise of that name: one that you have made, or one of the lessons'."""
    if isinstance(name, Exercise):
        return name
    if not isinstance(name, str):
        raise BadTypeError(
            f"Expected an exercise's name, but got {name!r}.",
            remedy='Write it as in @course.answer("rewrites.merge_duplicates").',
        )
    topics = [each.name for each in pkgutil.iter_modules(catalog.__path__)]
    wanted = name.partition(".")[0]
    for topic in [wanted] if wanted in topics else topics:
        if name not in KNOWN:
            import_module(f"{catalog.__name__}.{topic}")
    if name not in KNOWN:
        remedy = suggestion(name, KNOWN, "Run the cell that defines it.")
        raise UnknownNameError(f"No exercise is called {name!r}.", remedy=remedy)
    return KNOWN[name]


def answer(name: str | Exercise) -> Callable[[Answer], Answer]:
    """Hand in the decorated definition. A later one replaces it."""
    key = exercise(name).name

    def register(definition: Answer) -> Answer:
        _answers[key] = definition
        return definition

    return register


def check(name: str | Exercise, *, hidden: Iterable[Any] = (), seed: int = 0) -> Report:
    """Judge the answer that was handed in, and show why it fails, if it does."""
    task = exercise(name)
    cases = _checked_cases[task] = task.labelled_cases(hidden, seed)
    if task.name in _answers:
        report = judge(task, _answers[task.name], cases)
    else:
        cause = f'No answer is handed in. Run the cell with `@course.answer("{task.name}")`.'
        report = refused(task, cases, cause)
    if is_in_kernel():
        _show(report)
    return report


def validate(name: str | Exercise, *, wrong: Iterable[Any] = ()) -> None:
    """Require full marks of the answer handed in, and less of doing nothing and of each wrong one.

    They are tried on the cases of the latest `check`, so its hidden ones count.
    """
    task = exercise(name)
    cases = _checked_cases.get(task) or task.labelled_cases((), 0)
    if task.name not in _answers:
        raise BadValueError("No solution is handed in.", task.name, "Use @course.answer on it.")
    if not (report := judge(task, _answers[task.name], cases)).passed:
        raise BadValueError(f"The solution does not get full marks.\n{report!r}")
    wrong = as_list(wrong)
    names = [getattr(each, "__name__", repr(each)) for each in wrong]
    for title, each in zip(["Doing nothing", *names], [DO_NOTHING, *wrong], strict=True):
        if passes_all(task, each, cases):
            raise BadValueError(f"{title} gets full marks.", task.name, "Add a case that it fails.")
    print(f"{task.name}: the solution gets full marks.", end=" ")
    print(f"These do not: {', '.join(['doing nothing', *names])}.")


def _show(report: Report) -> None:
    failure, explorer = report.failure, None
    is_changed = failure and failure.after not in ("", failure.before)
    # nbgrader's feedback is a page without a kernel, which needs both programs as text.
    is_live = os.environ.get("NBGRADER_EXECUTION") != "autograde"
    if failure and is_changed and is_live and failure.failed != "validity":
        with suppress(Error):  # an operator that only the answer knows cannot be read back
            explorer = report.explore()
    display = import_module("IPython.display").display
    html = feedback_html(report, has_pass_view=explorer is not None)
    display({"text/html": html, "text/plain": repr(report)}, raw=True)
    if explorer:
        display(explorer)
