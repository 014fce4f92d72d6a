"""Reading assembly. The right count comes from the kernel that was compiled, not from its text."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from tensorglass.compiler.driver.build import compile
from tensorglass.compiler.text.parser import parse
from tensorglass.runtime.core.dtypes import size_in_bytes
from tensorglass.runtime.core.once import cached_property
from tensorglass.workbench.course.base import Exercise


@dataclass(frozen=True)
class Tile:
    """A kernel whose loop adds a product to each of some vectors of sums."""

    lengths: tuple[int, ...]  # each is 1 or fills whole registers, so that no lane is idle
    dtype: str = "f32"
    architecture: str = "x86-64-v3"
    has_epilogue: bool = False

    @property
    def text(self) -> str:
        width, dtype = sum(self.lengths), self.dtype
        inputs = f"a: {dtype}[n, {width}], b: {dtype}[n, {width}], bias: {dtype}[{width}]"
        epilogue = " * bias[{0}] + 1.0" * self.has_epilogue
        lines = [
            f"def tile({inputs}, c: Out[{dtype}[{width}]]):",
            f"sums = alloc({dtype}[{width}])",
            *self._for_each_vector("sums[{0}] = bias[{0}]"),
            "for k in range(n):",
            *(
                "    " + line
                for line in self._for_each_vector("sums[{0}] += a[k, {0}] * b[k, {0}]")
            ),
            *self._for_each_vector("c[{0}] = sums[{0}]" + epilogue),
        ]
        return "@kernel\n" + "\n    ".join(lines)

    def _for_each_vector(self, statement: str) -> Iterator[str]:
        start = 0
        for length in self.lengths:
            yield statement.format(f"{start} + ramp({length})" if length > 1 else start)
            start += length

    @cached_property
    def lines(self) -> list[str]:
        executable = compile(parse(self.text), f"cpu -arch={self.architecture}")
        lines = executable.source("asm").splitlines()
        return [line for line in lines if line and not line.startswith("\t.")]


def random_tile(random: np.random.Generator) -> Tile:
    dtype = str(random.choice(["f32", "f64"]))
    lengths = [1, *(size // size_in_bytes(dtype) for size in (16, 32, 64))]
    return Tile(
        tuple(random.choice(lengths, random.integers(2, 5)).tolist()),
        dtype,
        architecture=str(random.choice(["x86-64-v3", "x86-64-v4"])),
        has_epilogue=bool(random.integers(2)),
    )


class MultiplyAdds(Exercise):
    def attempt(self, answer: Any, case: Tile) -> Any:
        return answer(list(case.lines))

    def do_nothing(self, case: Tile) -> int:
        return 0

    def validity(self, case: Tile, result: Any) -> str | None:
        if isinstance(result, Integral):
            return None
        return f"The answer must be an integer, but is a {type(result).__name__}."

    def equivalence(self, case: Tile, result: int) -> str | None:
        if result <= sum(case.lengths):
            return None
        return f"You count {result}, but one trip does only {sum(case.lengths)}."

    def goal(self, case: Tile, result: int) -> str | None:
        if result == sum(case.lengths):
            return None
        return f"You count only {result} of the {sum(case.lengths)} that one trip does."

    def smaller(self, case: Tile) -> Iterator[Tile]:
        if len(case.lengths) > 1:
            yield from (replace(case, lengths=(length,)) for length in case.lengths)
        if case.has_epilogue:
            yield replace(case, has_epilogue=False)

    def describe(self, case: Tile, result: Any) -> dict[str, str]:
        return {"Assembly": "\n".join(case.lines), "Kernel": case.text}
