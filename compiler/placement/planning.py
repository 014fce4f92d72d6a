"""Solving a module's placement, in phases from the strongest constraints to the defaults."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tensorglass.compiler import ops
from tensorglass.compiler.diagnostics.errors import Diagnostic
from tensorglass.compiler.ir.graph import GraphFunction
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.ir.virtual_device import ON_HOST, VirtualDevice
from tensorglass.compiler.placement.constraints import problem_of
from tensorglass.compiler.placement.normalising import normalised
from tensorglass.compiler.placement.problem import Arrow, slots_in
from tensorglass.compiler.placement.recording import Copy, Recorder
from tensorglass.compiler.placement.solver import (
    Chain,
    Constraint,
    History,
    Part,
    PlacementError,
    Slot,
    Solver,
    Step,
)
from tensorglass.compiler.target import Targets
from tensorglass.runtime.core.devices import GLOBAL
from tensorglass.runtime.core.errors import BadTypeError, Error, UnknownNameError
from tensorglass.runtime.core.once import cached_property


def _with_id(place: VirtualDevice) -> VirtualDevice:
    return place.join(VirtualDevice("?:0")) or place


def default_device(targets: Targets, configured: VirtualDevice) -> VirtualDevice:
    only = VirtualDevice(targets.given[0].kind) if len(targets.given) == 1 else ON_HOST
    return _with_id(configured.default(only)).device_only()


def mentions_places(module: IRModule) -> bool:
    def in_graph(function: GraphFunction) -> bool:
        values = (*function.params, *(value for b in function.bindings for value in b.results))
        annotations = (ops.on_device, ops.device_copy, ops.alloc_storage)
        return (
            bool(function.result_places)
            or any(binding.op in annotations for binding in function.bindings)
            or not all(value.place.is_open for value in values)
        )

    scopes = (buffer.scope for kernel in module.kernels for buffer in kernel.params)
    return any(map(in_graph, module.graphs)) or any(scopes) or any(k.target for k in module.kernels)


class DevicePlan:
    """Where each value of a module lives, and why. If that cannot be decided, `error` says so."""

    def __init__(self, module: IRModule, targets: Targets, default: VirtualDevice) -> None:
        self.source = module.with_functions(map(normalised, module.graphs))
        self.targets, self.default = targets, default
        self.problem = problem_of(self.source)
        self.solver = Solver(len(self.problem.owners))
        self.error: PlacementError | None = None
        try:
            self._unify()
            self._follow_borders(Part.DEVICE, self.problem.borders)
            self._fill_defaults()
            self._settle_scopes()
            self._require_targets()
        except PlacementError as error:
            self.error = error

    def __repr__(self) -> str:
        if self.error:
            return f"<DevicePlan: {self.error.cause}>"
        places = sorted({str(self.solver.place(slot)) for slot in range(len(self.problem.owners))})
        return "\n".join([f"Values on {', '.join(places)}.", *map(str, self.copies)])

    @property
    def steps(self) -> Sequence[Step]:
        return self.solver.steps

    @property
    def module(self) -> IRModule:
        """With every place recorded, and the copies inserted."""
        return self._recorded.module

    @property
    def copies(self) -> Sequence[Copy]:
        return self._recorded.copies

    def place_of(self, value: str, function: str = "main") -> VirtualDevice:
        """That of a parameter or a binding, by name. The name "" means the (first) result."""
        return self.solver.place(self.slot_of(value, function)).canonicalise(self.targets)

    def why(self, value: str, function: str = "main") -> list[str]:
        """The constraints that lead from an annotation or a default to a value's place."""
        chains = self.chains_to(self.slot_of(value, function))
        return list(dict.fromkeys(each.reason for chain in chains for each in chain))

    def chains_to(self, slot: Slot) -> list[Chain]:
        """One for the device, and one for the scope unless that is open or has the same."""
        device, scope = (self._history.chain_to(slot, part) for part in Part)
        return [device, scope] if scope and scope != device else [device]

    def slot_of(self, value: str, function: str) -> Slot:
        signature = self.problem.signatures.get(function)
        domain = self.problem.values.get((function, value))
        if signature and signature.results and value == "":
            domain = signature.results[0]
        if domain is None:
            cause = f"The plan has no value {value!r} in a function {function!r}."
            raise UnknownNameError(cause, remedy="Take the names from the text of the module.")
        if isinstance(domain, Arrow):
            cause = f"{value} is a function, which has a place for each parameter and result."
            raise BadTypeError(cause, remedy="Ask for those.")
        return domain

    @cached_property
    def _recorded(self) -> Recorder:
        if self.error:
            raise self.error
        return Recorder(self.source, self.problem, self.solver, self.targets)

    @cached_property
    def _history(self) -> History:
        return History(self.steps)

    def _unify(self) -> None:
        for constraint in (*self.problem.stated, *self.problem.required):
            self.solver.demand("unify", constraint)
        for constraint in self.problem.shared:
            self.solver.attempt("share", constraint)
        for constraint in self.problem.relaxed:
            self.solver.attempt("relax", constraint)

    def _follow_borders(self, part: Part, borders: Sequence[Constraint]) -> None:
        """Inputs, constants and views follow an operator that has a place. Computations do not."""
        solver = self.solver
        busy = {solver.root(slot, part) for slot in self.problem.computations}
        staying: list[Constraint] = []
        for border in borders:
            assert isinstance(border.other, Slot)
            ends = [solver.root(border.slot, part), solver.root(border.other, part)]
            joined = solver.known(ends[0], part).join(solver.known(ends[1], part))
            if any(end in busy and solver.known(end, part) != joined for end in ends):
                staying.append(border)
            elif joined and ends[0] != ends[1]:
                solver.attempt("relax", replace(border, parts=[part]))
                busy.update(ends if busy.intersection(ends) else ())
        for border in staying if part is Part.DEVICE else ():
            for slot in (border.slot, border.other):
                assert isinstance(slot, Slot)
                self._default(slot, self.default, "it is next to a placed operator, but is not one")

    def _fill_defaults(self) -> None:
        signatures, solver = self.problem.signatures, self.solver
        homes: dict[str, Slot] = {}
        for name, signature in signatures.items():
            for slot in (slot for each in signature.results for slot in slots_in(each)):
                self._default(slot, self.default, f"nothing places the result of {name}")
                homes.setdefault(name, slot)
        # Parameters have the first slots, so they come before the bindings.
        for slot, (name, value) in enumerate(self.problem.owners):
            if None in solver.known(slot, Part.DEVICE).fields[:2]:
                home = solver.known(homes[name], Part.DEVICE) if name in homes else self.default
                self._default(slot, home, f"nothing places {value}, so it is with {name}'s result")

    def _default(self, slot: Slot, fallback: VirtualDevice, reason: str) -> None:
        known = self.solver.known(slot, Part.DEVICE)
        if None in known.fields[:2]:
            place = _with_id(known.default(fallback))
            origins = self.source[self.problem.owners[slot][0]].origins
            reason = f"{reason}: it defaults to {place}"
            self.solver.demand("default", Constraint(reason, origins, slot, place, [Part.DEVICE]))

    def _settle_scopes(self) -> None:
        """Now that the devices are known: a scope can only be shared on one device."""
        solver = self.solver

        def is_on_one_device(slot: Slot, other: Slot | VirtualDevice) -> bool:
            return solver.known(slot, Part.DEVICE) == solver.known(other, Part.DEVICE)

        for constraint in self.problem.buffers:
            if is_on_one_device(constraint.slot, constraint.other):
                solver.attempt("scopes", constraint)
        borders = [each for each in self.problem.borders if Part.SCOPE in each.parts]
        self._follow_borders(Part.SCOPE, [b for b in borders if is_on_one_device(b.slot, b.other)])
        for ends in self.problem.uses:
            scopes = {solver.known(end, Part.SCOPE).memory_scope for end in ends}
            if scopes == {"", GLOBAL} and is_on_one_device(*ends):
                reason = "an open scope means the global one, so no copy is needed"
                solver.attempt("scopes", Constraint(reason, (), *ends, [Part.SCOPE]))

    def _require_targets(self) -> None:
        kinds = {self.solver.known(s, Part.DEVICE): s for s in range(len(self.problem.owners))}
        for place, slot in kinds.items():
            try:
                place.canonicalise(self.targets)
            except Error as missing:
                chain = History(self.steps).chain_to(slot, Part.DEVICE)
                note = Diagnostic("note", f"{chain[0].reason}.")
                span = next(iter(chain[0].origins), None)
                error = PlacementError(missing.cause, span, missing.remedy, [note])
                error.places, error.chains = (place,), (chain[:1],)
                raise error from None
