"""A limit on how often an answer may measure, which is what these exercises count."""

from collections.abc import Callable
from typing import ParamSpec

from tensorglass.runtime.core.errors import BadValueError

P = ParamSpec("P")


class Budget:
    def __init__(self, calls: int) -> None:
        self.calls, self.spent = calls, 0

    def charging(self, measure: Callable[P, float]) -> Callable[P, float]:
        def charged(*arguments: P.args, **by_name: P.kwargs) -> float:
            if self.spent == self.calls:
                cause = f"The budget of {self.calls} measurements is spent."
                raise BadValueError(cause, remedy="Count the calls, and stop in time.")
            self.spent += 1
            return measure(*arguments, **by_name)

        return charged
