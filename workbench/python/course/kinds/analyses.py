"""An exercise whose answer finds something out about a function, and changes nothing."""

import operator
from collections.abc import Callable, Mapping, Sequence, Set
from numbers import Real
from typing import Any

from tensorglass.compiler.driver.checking.cases import Case
from tensorglass.workbench.course.kinds.programs import ProgramExercise, subject_of
from tensorglass.workbench.course.stable_text import stable_text
from tensorglass.workbench.views.static import shortened

# Results of one kind are compared, so a tuple will do for a list. A text is a sequence too.
_KINDS = {
    str: "a text",
    Mapping: "a dictionary",
    Set: "a set",
    Sequence: "a list",
    Real: "a number",
}


class AnalysisExercise(ProgramExercise):
    """The answer takes a function, and returns plain data to compare with `expected(function)`.

    An analysis may be safe without being precise, as "every value is live" is.

    So equivalence is `is_safe(result, expected)`, and the goal is to equal what is expected.
    """

    def __init__(
        self,
        name: str,
        *,
        expected: Callable[[Any], Any],
        is_safe: Callable[[Any, Any], bool] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(name, **options)
        self._expected, self._is_safe = expected, is_safe or operator.eq

    def attempt(self, answer: Any, case: Case) -> Any:
        return answer(subject_of(case))

    def do_nothing(self, case: Case) -> Any:
        """An empty collection, or zero."""
        return type(self._right(case))()

    def validity(self, case: Case, result: Any) -> str | None:
        wanted, got = _kind_of(self._right(case)), _kind_of(result)
        return None if got == wanted else f"The answer must be {wanted}, but is {got}."

    def equivalence(self, case: Case, result: Any) -> str | None:
        result, right = _plain(result), self._right(case)
        return None if self._is_safe(result, right) else f"Wrong: {_mismatch(result, right)}."

    def goal(self, case: Case, result: Any) -> str | None:
        result, right = _plain(result), self._right(case)
        return None if result == right else f"Safe, but not precise: {_mismatch(result, right)}."

    def describe(self, case: Case, result: Any) -> dict[str, str]:
        shown = {"Expected": stable_text(self._right(case), 60)}
        return shown if result is None else shown | {"Actual": stable_text(_plain(result), 60)}

    def _right(self, case: Case) -> Any:
        return _plain(self._expected(subject_of(case)))


def _kind_of(value: object) -> str:
    kinds = (words for kind, words in _KINDS.items() if isinstance(value, kind))
    return next(kinds, "None" if value is None else f"a {type(value).__name__}")


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return set(value) if isinstance(value, Set) else value


def _mismatch(result: Any, right: Any, place: str = "") -> str:
    """The first place at which two results differ."""
    if isinstance(result, list) and isinstance(right, list) and len(result) == len(right):
        result, right = dict(enumerate(result)), dict(enumerate(right))
    if isinstance(result, dict) and isinstance(right, dict):
        for key in right | result:
            entry = f"{place}[{key!r}]"
            if key not in right or key not in result:
                return f"`result{entry}` {'is missing' if key in right else 'should not be there'}"
            if result[key] != right[key]:
                return _mismatch(result[key], right[key], entry)
    got, wanted = (shortened(stable_text(each)) for each in (result, right))
    return f"`result{place}` is `{got}`, and should be `{wanted}`"
