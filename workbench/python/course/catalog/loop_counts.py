"""What a schedule would cost on a made-up processor, counted from its loops.

The processor has vectors of 8 lanes, and a longer vectorised loop takes several of them. A *step*
is one iteration of the innermost real loop around a statement: whatever is unrolled or vectorised
inside that loop runs as straight-line code, and an element that it uses twice is loaded once.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import takewhile
from math import ceil, prod

from tensorglass.compiler.arith.dims import evaluate_dim
from tensorglass.compiler.ir.accesses import Access, accesses, stride_along
from tensorglass.compiler.ir.loops import For, Kernel

LANES = 8


@dataclass(frozen=True)
class Step:
    """One step of a sum of two factors' products."""

    sums: Access
    factors: tuple[Access, ...]
    straight: tuple[For, ...]  # the unrolled and vectorised loops, the innermost first

    def vectors_of(self, access: Access) -> int:
        """For one term of the sum. A number that all the lanes share takes a vector too."""
        counters = access.element.variables & self.sums.element.variables
        moving = [loop for loop in self.straight if loop.var in counters]
        return prod(
            ceil(trips([loop]) / LANES) if loop.kind == "vectorized" else trips([loop])
            for loop in moving
        )

    @property
    def loads_per_multiply_add(self) -> float:
        return sum(map(self.vectors_of, self.factors)) / self.vectors_of(self.sums)

    @property
    def registers(self) -> int:
        """The sums, all of one factor, and the other a vector at a time."""
        return self.vectors_of(self.sums) + min(map(self.vectors_of, self.factors)) + 1


def trips(loops: Iterable[For]) -> int:
    return prod(evaluate_dim(loop.extent, {}) for loop in loops)


def step_of(kernel: Kernel) -> Step:
    """Of the statement that multiplies. After `rfactor` another one adds, but has no factors."""
    touched = accesses(kernel.body)

    def step(sums: Access) -> Step:
        loops = sums.place.loops
        beside = (each for each in touched if each.place.loops == loops and not each.is_write)
        factors = tuple(each for each in beside if each.buffer != sums.buffer)
        straight = takewhile(lambda loop: loop.kind in ("unrolled", "vectorized"), loops[::-1])
        return Step(sums, factors, tuple(straight))

    steps = (step(each) for each in touched if each.is_write and each.reduction)
    return max(steps, key=lambda each: len(each.factors))


def why_not_vectors(step: Step) -> str | None:
    """Unless the multiply-adds fill their lanes, from neighbouring elements."""
    lanes = next((loop for loop in step.straight if loop.kind == "vectorized"), None)
    if lanes is None:
        return "The multiply-add runs one number at a time: no innermost loop of it is vectorised."
    if trips([lanes]) % LANES:
        return f"{lanes.var} has {trips([lanes])} lanes, which does not fill vectors of {LANES}."
    for access in step.factors:
        stride = stride_along(access, lanes.var)
        if stride is None or stride.offset not in (0, 1):
            distance = "varies" if stride is None else f"is {stride.offset}"
            return f"{access.element} is gathered: its stride along {lanes.var} {distance}."
    if lanes.var not in step.sums.element.variables:
        return f"All the lanes of {lanes.var} add into the one element {step.sums.element}."
    return None


def why_not_a_tile(kernel: Kernel, step: Step, registers: int) -> str | None:
    """Unless the sums stay in registers from one step to the next."""
    if fault := why_not_vectors(step):
        return fault
    if step.sums.buffer in kernel.params:
        return f"The sums are in {step.sums.buffer.name}, so each step loads and stores them."
    outside = step.sums.place.loops[: -len(step.straight)]
    around = next((loop for loop in outside[::-1] if trips([loop]) > 1), None)
    if around and around.var in step.sums.element.variables:
        return (
            f"Each step of {around.var} adds to other sums, so they cannot stay in registers. "
            "The loops of the tile must be unrolled, and lie inside the loop of the sum."
        )
    if step.registers > registers:
        return f"The tile needs {step.registers} registers, and there are {registers}."
    return None
