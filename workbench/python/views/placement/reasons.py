"""Chains of constraints, and steps of the solver, in words and by the values that they touch."""

from tensorglass.compiler import ops
from tensorglass.compiler.ir.virtual_device import VirtualDevice
from tensorglass.compiler.placement.planning import DevicePlan
from tensorglass.compiler.placement.solver import Chain, Constraint, Part, Step
from tensorglass.workbench.session.session import Session
from tensorglass.workbench.views.placement.sheets import Sheet
from tensorglass.workbench.views.registry import JSON

LONGEST_CHAIN = 60  # the middle of a longer one is left out

_PHASES = {
    "unify": "Unify: these must agree",
    "share": "Share: a later use joins the first if it can",
    "relax": "Relax: these agree if they can",
    "default": "Default: fill in what is still open",
    "scopes": "Scopes: share them within a device",
}


def fields_of(place: VirtualDevice) -> tuple[str, str]:
    """The device, with a ? for what is open, and the scope, which is empty if open."""
    number = "?" if place.device_id is None else place.device_id
    is_open = place.device_type is None and place.device_id is None
    return "?" if is_open else f"{place.device_type or '?'}:{number}", place.memory_scope


def reasons_for(session: Session, sheet: Sheet, value: str) -> JSON:
    """Why a value is where it is. A copy is explained by both of its ends."""
    plan, function = sheet.plan, sheet.function.name
    heading, subjects = "", [value]
    if copy := sheet.copies.get(value):
        readers = [each for each in sheet.function.bindings if value in (a.name for a in each.args)]
        heading, subjects = (
            str(copy),
            [copy.value, *(r.name for b in readers[:1] for r in b.results)],
        )
    chains = []
    for subject in (each for each in subjects if (function, each) in plan.problem.values):
        slot = plan.slot_of(subject, function)
        place = plan.solver.place(slot)
        for chain, part in zip(plan.chains_to(slot), Part, strict=False):
            where = f"in the scope {place.memory_scope}" if part else f"on {place}"
            title = f"Why {subject} is {where}" if chain else f"Nothing has placed {subject} yet"
            chains.append(_chain(session, plan, title, chain))
    return {"heading": heading, "chains": chains}


def conflict_of(session: Session, plan: DevicePlan) -> JSON:
    if plan.error is None:
        return None
    sides = zip(plan.error.places, plan.error.chains, strict=True)
    return {
        "heading": f"{plan.error.cause} {plan.error.remedy}",
        "chains": [
            _chain(session, plan, f"What asks for {place}", chain) for place, chain in sides
        ],
    }


def describe_step(session: Session, plan: DevicePlan, step: Step) -> JSON:
    outcome = ""
    if len(step.parts) < len(step.constraint.parts):
        is_last = plan.error is not None and step is plan.steps[-1]
        outcome = "They conflict." if is_last else "They differ, so there will be a copy."
    return _link(session, plan, step.constraint) | {
        "phase": _PHASES[step.phase],
        "outcome": outcome,
    }


def _chain(session: Session, plan: DevicePlan, title: str, chain: Chain) -> JSON:
    half = LONGEST_CHAIN // 2
    shown = chain if len(chain) <= LONGEST_CHAIN else chain[:half] + chain[-half:]
    annotations = [
        f"{function.name}/{binding.result.name}"
        for function in (plan.source.graphs if chain and chain[0].origins else ())
        for binding in function.bindings
        if binding.op is ops.on_device and binding.origins == chain[0].origins
    ]
    return {
        "title": title,
        "links": [_link(session, plan, each) for each in shown],
        "omitted": len(chain) - len(shown),
        "nodes": list(dict.fromkeys([*annotations, *(k for c in chain for k in _keys(plan, c))])),
    }


def _link(session: Session, plan: DevicePlan, constraint: Constraint) -> JSON:
    return {
        "reason": constraint.reason,
        "source": constraint.origins[0].label if constraint.origins else "",
        "origins": session.origins.ids(constraint.origins),
        "nodes": _keys(plan, constraint),
    }


def _keys(plan: DevicePlan, constraint: Constraint) -> list[str]:
    slots = [end for end in (constraint.slot, constraint.other) if isinstance(end, int)]
    owners = (plan.problem.owners[slot] for slot in slots)
    return [f"{function}/{value}" for function, value in dict.fromkeys(owners) if value]
