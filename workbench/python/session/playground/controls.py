"""From the playground's controls to the steps of a `Schedule`.

The steps come in the one order that their rules allow: move sums into an accumulator, split into
tiles, reorder, and last mark loops as vectorised, unrolled and parallel.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tensorglass.compiler.arith.expr import Const
from tensorglass.compiler.ir.accesses import accesses, placed
from tensorglass.compiler.ir.loops import For, walk
from tensorglass.compiler.schedule.lookup import ScheduleError
from tensorglass.compiler.schedule.schedule import Schedule
from tensorglass.compiler.strategies import nest
from tensorglass.compiler.strategies.default import keep_sums_local
from tensorglass.compiler.target import Target

_INNER = ".inner"
_MOST_COPIES = 64  # of an unrolled body
_UNROLL_FACTOR = 4  # for a loop that is too long to unroll whole


class Controls(NamedTuple):
    tiles: tuple[tuple[str, int], ...] = ()
    # Outermost first. "i" stands for the loop i or for its tiles, and "i.inner" for one tile.
    order: tuple[str, ...] = ()
    switches: frozenset[str] = frozenset()  # of accumulate, vectorize, unroll and parallel


@dataclass
class Arrangement:
    schedule: Schedule
    untiled: list[For] = field(default_factory=list)  # one loop of each name
    order: dict[str, str] = field(default_factory=dict)  # each loop's name, by its key
    refusals: dict[str, str] = field(default_factory=dict)  # by control

    @property
    def is_legal(self) -> bool:
        """Any other control that is refused is just left out."""
        return "order" not in self.refusals

    def attempt(self, control: str, step: Callable[[Schedule], Schedule]) -> bool:
        try:
            self.schedule = step(self.schedule)
        except ScheduleError as refusal:
            self.refusals.setdefault(control, refusal.cause)
            return False
        return True


def arrange(start: Schedule, controls: Controls, target: Target) -> Arrangement:
    result = Arrangement(start)
    if "accumulate" in controls.switches:
        result.attempt("accumulate", _accumulate)
    result.untiled = list({loop.var.name: loop for loop in _loops(result.schedule)}.values())
    names = _tile(result, dict(controls.tiles))
    _reorder(result, names, controls.order)
    if "vectorize" in controls.switches:
        _for_each(result, "vectorize", _innermost, lambda s, loop: _vectorize(s, loop, target))
    if "unroll" in controls.switches:
        _for_each(result, "unroll", _innermost_scalar, _unroll)
    if "parallel" in controls.switches:
        _for_each(result, "parallel", _outermost, lambda s, loop: s.parallel(loop.var.name))
    return result


def _loops(schedule: Schedule) -> list[For]:
    return [stmt for stmt in walk(schedule.kernel.body) if isinstance(stmt, For)]


def _accumulate(schedule: Schedule) -> Schedule:
    result = keep_sums_local(schedule)[0] if schedule.kernel.outputs else schedule
    if result.steps == schedule.steps:
        raise ScheduleError("The kernel keeps no sum or intermediate result in memory.")
    return result


def _tile(result: Arrangement, tiles: Mapping[str, int]) -> dict[str, str]:
    """Split the loops, and return the name of each by its key, in the order of the nest."""
    names = {}
    for loop in nest.names_of(result.untiled):
        names[loop] = loop
        if loop in tiles:
            try:
                hints = (f"{loop}_outer", f"{loop}_inner")
                split = nest.split(result.schedule, loop, tiles[loop], *hints)
                result.schedule, names[loop], names[loop + _INNER] = split
            except ScheduleError as refusal:
                result.refusals.setdefault("tiles", refusal.cause)
    return names


def _reorder(result: Arrangement, names: dict[str, str], wanted: Sequence[str]) -> None:
    """A tile that has no place yet goes innermost, or beside its loop if that is refused."""
    placed_keys = [key for key in wanted if key in names]
    if not all(key in placed_keys for key in names if not key.endswith(_INNER)):
        placed_keys = [key for key in names if not key.endswith(_INNER)]  # these are other loops
    keys = list(names)
    sunk, beside = list(placed_keys), list(placed_keys)
    for key in (key for key in keys if key not in placed_keys):
        later_tiles = [each for each in keys[keys.index(key) :] if each.endswith(_INNER)]
        after = sunk.index(key.removesuffix(_INNER))
        spots = (spot for spot, each in enumerate(sunk) if spot > after and each in later_tiles)
        sunk.insert(next(spots, len(sunk)), key)
        beside.insert(beside.index(key.removesuffix(_INNER)) + 1, key)
    for order in (sunk, beside):
        result.refusals.pop("order", None)
        result.order = {key: names[key] for key in order}
        if result.attempt("order", lambda s: _in_order(s, [*result.order.values()], names)):
            return


def _in_order(schedule: Schedule, order: list[str], names: dict[str, str]) -> Schedule:
    """Name only the stretch of loops that moves."""
    moved = [at for at, name in enumerate(names.values()) if order[at] != name]
    return schedule.reorder(*order[moved[0] : moved[-1] + 1]) if moved else schedule


def _for_each(
    result: Arrangement,
    switch: str,
    choose: Callable[[Schedule], list[For]],
    mark: Callable[[Schedule, For], Schedule],
) -> None:
    """A kernel may have several nests. The switch is refused only if it applies to none."""
    loops = {loop.var: loop for loop in choose(result.schedule) if loop.kind == "serial"}
    if not loops:
        result.refusals[switch] = "The kernel has no plain loop in that place."
    done = [result.attempt(switch, lambda s: mark(s, loop)) for loop in loops.values()]  # noqa: B023
    if any(done):
        result.refusals.pop(switch, None)


def _outermost(schedule: Schedule) -> list[For]:
    found = placed(schedule.kernel.body)
    return [stmt for stmt, place in found if isinstance(stmt, For) and not place.loops]


def _innermost(schedule: Schedule, ignoring: str = "") -> list[For]:
    """A step applies to every loop of a name, so a name counts only if all of them are."""
    found = [(s, place) for s, place in placed(schedule.kernel.body) if isinstance(s, For)]
    found = [(loop, place) for loop, place in found if loop.kind != ignoring]
    outer = {var for _, place in found for var in place.counters}
    return [loop for loop, _ in found if loop.var not in outer]


def _innermost_scalar(schedule: Schedule) -> list[For]:
    return _innermost(schedule, ignoring="vectorized")


def _vectorize(schedule: Schedule, loop: For, target: Target) -> Schedule:
    """A loop that is longer than a vector is split, and a reduction gets a sum in each lane."""
    name = loop.var.name
    writes = [access for access in accesses((loop,)) if access.is_write]
    lanes = min((target.lanes(access.buffer.dtype) for access in writes), default=1)
    if nest.trips(loop) > lanes:
        schedule, _, name = nest.split(schedule, name, lanes, f"{name}_step", f"{name}_lane")
    if any(each.reduction and loop.var not in each.element.variables for each in writes):
        schedule = schedule.rfactor(name)
    return schedule.vectorize(name)


def _unroll(schedule: Schedule, loop: For) -> Schedule:
    """Unroll from `loop` outwards while the body stays small. The outermost loop stays a loop."""
    name = loop.var.name
    around = next(place.loops for stmt, place in placed(schedule.kernel.body) if stmt == loop)
    if not around or nest.trips(loop) > _MOST_COPIES:
        hints = (f"{name}_step", f"{name}_copy")
        schedule, _, name = nest.split(schedule, name, _UNROLL_FACTOR, *hints)
        return schedule.unroll(name)
    copies = 1.0
    for each in (loop, *reversed(around[1:])):
        copies *= nest.trips(each)
        if copies > _MOST_COPIES or each.kind != "serial" or not isinstance(each.extent, Const):
            break
        schedule = schedule.unroll(each.var.name)
    return schedule
