"""A config space: every combination of the knobs' values, numbered without being listed.

An index is a number whose digits say which value each knob has. The first knob is the lowest digit.
"""

from collections.abc import Mapping, Sequence
from math import prod
from numbers import Integral
from random import Random
from typing import Any

from tensorglass.compiler.strategies.knobs import Config, plain
from tensorglass.runtime.core.errors import BadValueError, OutOfRangeError

DEFAULT = 0  # the index at which every knob has its first value


class ConfigSpace:
    def __init__(self, knobs: Mapping[str, tuple[Any, ...]]) -> None:
        self.knobs = dict(knobs)
        self.lengths = [len(values) for values in self.knobs.values()]
        self.size = prod(self.lengths)  # which may be too large for len()

    def __repr__(self) -> str:
        knobs = " x ".join(f"{len(values)} {name}" for name, values in self.knobs.items())
        return f"<ConfigSpace of {self.size:,}: {knobs or 'no knobs'}>"

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: int) -> Config:
        if not isinstance(index, Integral) or not 0 <= index < self.size:
            remedy = f"Give an index from 0 to {self.size - 1}."
            raise OutOfRangeError(f"There is no config {index!r}.", remedy=remedy)
        chosen = zip(self.knobs.items(), self.digits(index), strict=True)
        return {name: values[digit] for (name, values), digit in chosen}

    def __contains__(self, config: Config) -> bool:
        """A knob that the config leaves out has its first value."""
        return all(plain(value) in self.knobs.get(name, ()) for name, value in config.items())

    def index(self, config: Config) -> int:
        """The position of a config in the space."""
        if config not in self:
            raise BadValueError(f"{dict(config)} is not in {self}.", remedy="See space.knobs.")
        chosen = [
            (plain(config.get(name, values[0])), values) for name, values in self.knobs.items()
        ]
        return self.from_digits([values.index(value) for value, values in chosen])

    def digits(self, index: int) -> list[int]:
        """For each knob, the position of this config's value among the knob's values."""
        digits = []
        for length in self.lengths:
            index, digit = divmod(index, length)
            digits.append(digit)
        return digits

    def from_digits(self, digits: Sequence[int]) -> int:
        """The index that has these `digits`."""
        index = 0
        for length, digit in zip(reversed(self.lengths), reversed(digits), strict=True):
            index = index * length + int(digit)
        return index

    def neighbour(self, index: int, random: Random) -> int:
        """A config that differs in one knob."""
        digits = self.digits(index)
        if movable := [at for at, length in enumerate(self.lengths) if length > 1]:
            at = random.choice(movable)
            digits[at] = (digits[at] + random.randrange(1, self.lengths[at])) % self.lengths[at]
        return self.from_digits(digits)
