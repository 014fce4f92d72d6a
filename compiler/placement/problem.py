"""A module's placement as a problem: its slots, and its constraints by how strong they are."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from tensorglass.compiler.diagnostics.span import Origins
from tensorglass.compiler.ir.handles import FunctionType
from tensorglass.compiler.ir.values import TensorType
from tensorglass.compiler.ir.virtual_device import VirtualDevice
from tensorglass.compiler.placement.solver import BOTH, Constraint, Part, Slot


@dataclass(frozen=True)
class Arrow:
    """A function has a place for each parameter and each result."""

    params: Sequence[Domain]
    results: Sequence[Domain]


Domain = Slot | Arrow


def slots_in(domain: Domain) -> Iterator[Slot]:
    if isinstance(domain, Arrow):
        for each in (*domain.params, *domain.results):
            yield from slots_in(each)
    else:
        yield domain


@dataclass
class Problem:
    # For each slot, the function and the value that it belongs to.
    owners: list[tuple[str, str]] = field(default_factory=list)
    values: dict[tuple[str, str], Domain] = field(default_factory=dict)
    signatures: dict[str, Arrow] = field(default_factory=dict)
    # Where each operand is wanted, by function and position. The results come after the bindings.
    wanted: dict[tuple[str, int], list[Domain]] = field(default_factory=dict)

    # A clash is an error. Those that name a place go first, and the rest carry it along.
    stated: list[Constraint] = field(default_factory=list)
    required: list[Constraint] = field(default_factory=list)
    # A clash is a copy. These are the later uses of a shared value; `free` and `to`; and the
    # scopes of a kernel's buffers.
    shared: list[Constraint] = field(default_factory=list)
    relaxed: list[Constraint] = field(default_factory=list)
    buffers: list[Constraint] = field(default_factory=list)
    # The edges of an operator that has a place of its own. They never move a computation.
    borders: list[Constraint] = field(default_factory=list)
    computations: list[Slot] = field(default_factory=list)
    # Every use of a value, as the slot that has it and the slot that wants it.
    uses: list[tuple[Slot, Slot]] = field(default_factory=list)

    def new_slot(self, function: str, value: str) -> Slot:
        self.owners.append((function, value))
        return len(self.owners) - 1

    def new_domain(self, function: str, value: str, type_: TensorType) -> Domain:
        if not isinstance(type_, FunctionType):
            return self.new_slot(function, value)
        sides = (type_.params, type_.results)
        return Arrow(*([self.new_domain(function, value, each) for each in side] for side in sides))

    def state(self, domain: Domain, place: VirtualDevice, reason: str, origins: Origins) -> None:
        if not place.is_open:
            self.stated += (Constraint(reason, origins, slot, place) for slot in slots_in(domain))

    def require(
        self, a: Domain, b: Domain, reason: str, origins: Origins, parts: Sequence[Part] = BOTH
    ) -> None:
        """Two functions agree part by part. One that is in a tuple has its place throughout."""
        if isinstance(a, Arrow) and isinstance(b, Arrow):
            pairs = list(zip(slots_in(a), slots_in(b), strict=True))
        else:
            pairs = [(left, right) for left in slots_in(a) for right in slots_in(b)]
        self.required += (Constraint(reason, origins, *pair, parts) for pair in pairs)
