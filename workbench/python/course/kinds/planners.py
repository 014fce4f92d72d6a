"""An exercise whose answer gives each buffer an offset, as `tg.pack_buffers` does."""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from numbers import Integral
from typing import Any

import numpy as np

from tensorglass.workbench.course.base import Exercise
from tensorglass.workbench.course.kinds.programs import without_runs

Buffers = list[tuple[int, int, int]]  # each is live from `lower` until before `upper`, with a size


class PlannerExercise(Exercise):
    """The answer takes buffers, and returns their offsets.

    A case is a list of (lower, upper, size). The plan may take `most_bytes(buffers)`.
    """

    def __init__(
        self, name: str, *, most_bytes: Callable[[Buffers], int], alignment: int = 1, **options: Any
    ) -> None:
        super().__init__(name, **options)
        self._most_bytes, self.alignment = most_bytes, alignment

    def prepare(self, given: Any) -> Buffers:
        return [(int(lower), int(upper), int(size)) for lower, upper, size in given]

    def do_nothing(self, case: Buffers) -> list[int]:
        """Bytes of its own for every buffer."""
        offsets = [0]
        for _, _, size in case:
            offsets.append(offsets[-1] + -(-size // self.alignment) * self.alignment)
        return offsets[:-1]

    def validity(self, case: Buffers, result: Any) -> str | None:
        if not isinstance(result, Sequence | np.ndarray):
            return f"The answer must be a list of offsets, but is a {type(result).__name__}."
        if len(result) != len(case):
            return f"There are {len(case)} buffers, but {len(result)} offsets."
        for number, offset in enumerate(result):
            if not isinstance(offset, Integral) or offset < 0:
                return f"Buffer {number} is at {offset!r}, which is not a whole number from 0 up."
            if offset % self.alignment:
                return f"Buffer {number} is at {offset}, not at a multiple of {self.alignment}."
        return None

    def equivalence(self, case: Buffers, result: Sequence[int]) -> str | None:
        for first, second in combinations(range(len(case)), 2):
            step = max(case[first][0], case[second][0])
            byte = max(result[first], result[second])
            if all(
                step < case[each][1] and byte < result[each] + case[each][2]
                for each in (first, second)
            ):
                return f"Buffers {first} and {second} both hold byte {byte} at step {step}."
        return None

    def goal(self, case: Buffers, result: Sequence[int]) -> str | None:
        height = max((at + each[2] for at, each in zip(result, case, strict=True)), default=0)
        if height <= (most := self._most_bytes(case)):
            return None
        return f"The plan takes {height:,} bytes, and the goal is at most {most:,}."

    def smaller(self, case: Buffers) -> Iterator[Buffers]:
        yield from map(list, without_runs(case))
        steps = sorted({step for lower, upper, _ in case for step in (lower, upper)})
        if steps != list(range(len(steps))):
            yield [(steps.index(lower), steps.index(upper), size) for lower, upper, size in case]

    def describe(self, case: Buffers, result: Any) -> dict[str, str]:
        offsets = ["?"] * len(case) if self.validity(case, result) else result
        rows: list[list[Any]] = [["buffer", "lower", "upper", "size", "offset"]]
        rows += [[number, *each, offsets[number]] for number, each in enumerate(case)]
        return {"Buffers": "\n".join("".join(f"{cell:>8}" for cell in row) for row in rows)}
