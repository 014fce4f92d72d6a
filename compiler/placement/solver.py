"""Unification: slots that must be in one place form a class, which knows all that any was told.

A slot stands for a value, or for the place where a value is wanted. It has two parts that are
unified apart, because a kernel runs on one device but may take its buffers from several scopes.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum

from tensorglass.compiler.diagnostics.errors import Diagnostic, DiagnosticError
from tensorglass.compiler.diagnostics.span import Origins
from tensorglass.compiler.ir.virtual_device import UNCONSTRAINED, VirtualDevice
from tensorglass.runtime.core.once import cached_property

Slot = int


class Part(IntEnum):
    DEVICE = 0  # with its id and its target
    SCOPE = 1

    def of(self, place: VirtualDevice) -> VirtualDevice:
        return place.scope_only() if self else place.device_only()


BOTH = (Part.DEVICE, Part.SCOPE)


@dataclass(frozen=True, slots=True)
class Constraint:
    """That a slot is in some place, or in the same place as another."""

    reason: str
    origins: Origins
    slot: Slot
    other: Slot | VirtualDevice
    parts: Sequence[Part] = BOTH


@dataclass(frozen=True, slots=True)
class Step:
    phase: str
    constraint: Constraint
    parts: Sequence[Part]  # those that were unified: fewer than it asked for, if it had to yield


Chain = list[Constraint]  # from the one that names a place, to the slot that ends up there


class PlacementError(DiagnosticError):
    """Two demands on where one value lives, which no copy may reconcile."""

    places: tuple[VirtualDevice, ...] = ()
    chains: tuple[Chain, ...] = ()


class Solver:
    def __init__(self, slot_count: int) -> None:
        self.steps: list[Step] = []
        self._parents = [list(range(slot_count)) for _ in Part]
        self._known = [[UNCONSTRAINED] * slot_count for _ in Part]  # for the root of each class

    def root(self, slot: Slot, part: Part) -> Slot:
        parents = self._parents[part]
        while parents[slot] != slot:
            parents[slot] = parents[parents[slot]]  # halve the path on the way
            slot = parents[slot]
        return slot

    def known(self, slot: Slot | VirtualDevice, part: Part) -> VirtualDevice:
        if isinstance(slot, VirtualDevice):
            return part.of(slot)
        return self._known[part][self.root(slot, part)]

    def place(self, slot: Slot) -> VirtualDevice:
        place = self.known(slot, Part.DEVICE).join(self.known(slot, Part.SCOPE))
        assert place is not None
        return place

    def unify(self, constraint: Constraint, part: Part) -> bool:
        """Make one part agree. If it cannot, change nothing and return False."""
        root, other = self.root(constraint.slot, part), constraint.other
        joined = self._known[part][root].join(self.known(other, part))
        if joined is None:
            return False
        if not isinstance(other, VirtualDevice):
            self._parents[part][self.root(other, part)] = root
        self._known[part][root] = joined
        return True

    def attempt(self, phase: str, constraint: Constraint) -> bool:
        """Unify as far as possible. The scopes of different devices have nothing in common."""
        done = 0
        while done < len(constraint.parts) and self.unify(constraint, constraint.parts[done]):
            done += 1
        self.steps.append(Step(phase, constraint, constraint.parts[:done]))
        return done == len(constraint.parts)

    def demand(self, phase: str, constraint: Constraint) -> None:
        if not self.attempt(phase, constraint):
            raise self._conflict(constraint, constraint.parts[len(self.steps[-1].parts)])

    def replay(self, steps: Iterable[Step]) -> None:
        for step in steps:
            for part in step.parts:
                self.unify(step.constraint, part)

    def _conflict(self, clash: Constraint, part: Part) -> PlacementError:
        ours, theirs = self.known(clash.slot, part), self.known(clash.other, part)
        field = next(
            at
            for at, (a, b) in enumerate(zip(ours.fields, theirs.fields, strict=True))
            if None not in (a, b) and a != b
        )
        history = History(self.steps)
        first = history.chain_to(clash.slot, part, field)
        if isinstance(clash.other, VirtualDevice):
            chains = first, [clash]
        else:
            chains = [*first, clash], [*history.chain_to(clash.other, part, field), clash]
        places = tuple(_stated(chain[0]) for chain in chains)
        notes = [
            Diagnostic("note", f"{chain[0].reason}.", next(iter(chain[0].origins), None))
            for chain in chains
        ]
        error = PlacementError(
            f"{places[0]} conflicts with {places[1]}, since {clash.reason}.",
            next(iter(clash.origins), None),
            "Change one of the two, or allow a copy with on_device or device_copy.",
            notes,
        )
        error.places, error.chains = places, chains
        return error


def _stated(constraint: Constraint) -> VirtualDevice:
    assert isinstance(constraint.other, VirtualDevice)
    return constraint.other


@dataclass
class History:
    """The steps that were taken, as a graph in which to look for reasons."""

    steps: Sequence[Step]

    @cached_property
    def _touching(self) -> dict[tuple[Slot, Part], list[Constraint]]:
        touching = defaultdict(list)
        for step in self.steps:
            ends = (step.constraint.slot, step.constraint.other)
            for slot in (each for each in ends if not isinstance(each, VirtualDevice)):
                for part in step.parts:
                    touching[slot, part].append(step.constraint)
        return touching

    def chain_to(self, slot: Slot, part: Part, field: int | None = None) -> Chain:
        """The shortest way from a constraint that names a place. Empty if the part is open."""
        field = (3 if part else 0) if field is None else field
        arrivals: dict[Slot, tuple[Slot, Constraint] | None] = {slot: None}
        reached = [slot]
        for here in reached:  # breadth first: the list grows as we go
            for constraint in self._touching.get((here, part), ()):
                other = constraint.other
                if isinstance(other, VirtualDevice):
                    if other.fields[field] is not None:
                        chain = [constraint]
                        while way_back := arrivals[here]:
                            here = way_back[0]
                            chain.append(way_back[1])
                        return chain
                elif (there := constraint.slot if other == here else other) not in arrivals:
                    arrivals[there] = here, constraint
                    reached.append(there)
        return []
