"""Knobs: the choices that a schedule leaves open, for a tuner to try.

A strategy, or a user's template, asks for each knob by name and lists what it may be. With nothing
chosen it gets the first of those, so the default schedule is always one of the candidates.
"""

from collections.abc import Callable, Iterable, Mapping
from math import isfinite
from numbers import Integral
from typing import Any, TypeVar

from tensorglass.compiler.strategies.splits import Split, list_splits
from tensorglass.compiler.target import Target
from tensorglass.runtime.core.errors import BadTypeError, BadValueError

T = TypeVar("T")
Config = Mapping[str, Any]  # a value for each knob

AUTO: Any = "auto"  # as a value: the strategy's own rule decides, given the other knobs


class InstantiationError(BadValueError):
    """A config that makes no schedule, or one that its device cannot run."""


class Knobs:
    """A template's first argument, from which it asks for the values of one config."""

    def __init__(self, chosen: Config | None = None, target: Target | None = None) -> None:
        self.target = target
        self.options: dict[str, tuple[Any, ...]] = {}
        self._chosen = {name: plain(value) for name, value in (chosen or {}).items()}
        self._objections: list[str] = []

    def __getitem__(self, name: str) -> Any:
        options = self.options[name]
        return self._chosen[name] if self._chosen.get(name, self) in options else options[0]

    def define_knob(self, name: str, values: Iterable[T]) -> T:
        """Offer these values, and return the chosen one. A name keeps its first definition."""
        if name not in self.options:
            if not isinstance(name, str) or not isinstance(values, Iterable):
                remedy = 'Write define_knob("unroll", [1, 2, 4]).'
                raise BadTypeError("A knob has a name and a list of values.", remedy=remedy)
            options = tuple(dict.fromkeys(map(plain, values)))
            if not options:
                remedy = "Give it at least one, or loosen its filter."
                raise BadValueError(f"The knob {name} has no values.", remedy=remedy)
            self.options[name] = options
            if self._chosen.get(name, options[0]) not in options:
                self.reject(f"The knob {name} cannot be {self._chosen[name]!r}.")
        value: T = self[name]
        return value

    def define_split(
        self,
        name: str,
        length: int,
        num_outputs: int = 2,
        policy: str = "factors",
        *,
        max_factor: int | None = None,
        filter: Callable[[Split], bool] | None = None,
        candidate: Iterable[Iterable[int]] | None = None,
    ) -> Split:
        """Offer ways to split a loop. Return the chosen extents, the outermost first."""
        splits = list_splits(length, num_outputs, policy, candidate)
        small = (s for s in splits if max_factor is None or max(s[1:], default=1) <= max_factor)
        return self.define_knob(name, [s for s in small if filter is None or filter(s)])

    def reject(self, reason: str) -> None:
        """Refuse this config. The template carries on, so that all its reasons are heard."""
        self._objections.append(reason)

    def require_accepted(self) -> None:
        unknown = [f"There is no knob {name}." for name in self._chosen if name not in self.options]
        if reasons := self._objections or unknown:
            raise InstantiationError(" ".join(reasons))


def plain(value: Any) -> Any:
    """In a form that is hashable, and is the same after a trip through JSON."""
    if isinstance(value, list | tuple):
        return tuple(map(plain, value))
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, float) and isfinite(value):
        return float(value)
    raise BadTypeError(
        f"{value!r} cannot be written in a tuning log.",
        remedy="Use numbers, strings, True, False, None, or tuples of those.",
    )
