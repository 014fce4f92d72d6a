"""An exercise: cases to try an answer on, and three questions about each result.

    validity      Is it well formed?          A pass returns IR that the verifier accepts.
    equivalence   Does it keep the meaning?   That IR computes what the original did.
    goal          Does it achieve anything?   No call is left twice in it.

They are asked in that order, and apart, since each kind of mistake is a lesson of its own.
No question looks at how the answer is written, or at how long it takes.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from math import inf
from pprint import pformat
from typing import Any

import numpy as np

from tensorglass.compiler.ir.module import IRModule
from tensorglass.runtime.core.errors import BadTypeError, BadValueError
from tensorglass.workbench.course.report import Report

KNOWN: dict[str, "Exercise"] = {}


class Exercise:
    """The base of all exercises. It asks three questions of each result of an answer.

    Subclass this, and override what you need. A question returns None, or what is wrong.
    """

    def __init__(
        self,
        name: str,
        *,
        cases: Iterable[Any] = (),
        generate: Callable[[np.random.Generator], Any] | None = None,
        generated: int = 8,
        hints: Sequence[str] = (),
        points: float = 1,
        seconds: float = 3,
        megabytes: float = 512,
    ) -> None:
        if not isinstance(name, str) or not name:
            raise BadTypeError(f"An exercise's name must be some text, but got {name!r}.")
        for option, value in {"points": points, "seconds": seconds, "megabytes": megabytes}.items():
            if not isinstance(value, int | float) or not 0 < value < inf:
                raise BadValueError(f"{option} must be a positive number, but got {value!r}.", name)
        self.name, self.points, self.seconds, self.megabytes = name, points, seconds, megabytes
        self.cases, self.hints = as_list(cases), as_list(hints)
        self.generate, self.generated = generate, generated if generate else 0
        if not self.cases and not self.generated:
            raise BadValueError("The exercise has no cases.", name, "Give cases= or generate=.")
        KNOWN[name] = self

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}: {len(self.cases)} given cases>"

    def judge(self, answer: Any, hidden: Iterable[Any] = (), seed: int = 0) -> Report:
        """Try an answer on the given cases, the hidden ones, and those that `seed` generates."""
        from tensorglass.workbench.course.judging.worker import judge

        return judge(self, answer, self.labelled_cases(hidden, seed))

    def labelled_cases(self, hidden: Iterable[Any], seed: int) -> dict[str, Any]:
        random = np.random.default_rng(seed)
        made = [self.generate(random) for _ in range(self.generated) if self.generate]
        groups = {"given": self.cases, "hidden": as_list(hidden), "generated": made}
        return {
            f"{group} case {number}": case
            for group, cases in groups.items()
            for number, case in enumerate(cases, start=1)
        }

    def prepare(self, given: Any) -> Any:
        """Turn a case as the teacher wrote it into what the other methods take."""
        return given

    def attempt(self, answer: Any, case: Any) -> Any:
        """Call the student's code. `case` is a copy, so an answer that changes it does no harm."""
        return answer(case)

    def do_nothing(self, case: Any) -> Any:
        """The result of an answer that makes no effort. Cases that it passes earn no marks."""
        return None

    def validity(self, case: Any, result: Any) -> str | None:
        """The first question: is the result well formed?"""
        return "The answer returned nothing." if result is None else None

    def equivalence(self, case: Any, result: Any) -> str | None:
        """The second question: does the result mean what it should?"""
        return None

    def goal(self, case: Any, result: Any) -> str | None:
        """The third question: does the result achieve what was asked?"""
        return None

    def smaller(self, case: Any) -> Iterator[Any]:
        """Ideas for a smaller case, boldest first. One is kept only if it fails in the same way."""
        return iter(())

    def symptom(self, message: str) -> object:
        """What of a failure's message a smaller case must keep, beside the question it fails."""
        return None

    def describe(self, case: Any, result: Any) -> dict[str, str]:
        """Titled texts about a failure. `result` is None if the answer gave none."""
        return {"Case": pformat(case)} | ({} if result is None else {"Result": pformat(result)})

    def programs(self, case: Any, result: Any) -> tuple[IRModule, IRModule | None] | None:
        """The program of a case, and what the answer made of it, for the pass view."""
        return None


def smaller_given(exercise: Exercise, case: Any, size: Callable[[Any], int]) -> Iterator[Any]:
    """For a case that cannot be cut down: the given ones that are smaller, the smallest first."""
    given = sorted(map(exercise.prepare, exercise.cases), key=size)
    return (each for each in given if size(each) < size(case))


def as_list(items: Iterable[Any]) -> list[Any]:
    """A lone text is a list of one, and not of its letters."""
    return [items] if isinstance(items, str) or not isinstance(items, Iterable) else list(items)
