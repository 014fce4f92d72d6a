"""What is to be packed, and the answer."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from tensorglass.compiler.packing.arguments import (
    LARGEST,
    power_of_two,
    require_name,
    whole_number,
)
from tensorglass.compiler.packing.pressure import heaviest_clique, peak_load
from tensorglass.runtime.core.errors import BadValueError, UnknownNameError
from tensorglass.runtime.core.once import cached_property

BUFFER_LIMIT = 100_000  # in a list or a file. Those of a program are bounded by its operators.

Placement = tuple[str, int]  # a pool's name, and an offset in it


@dataclass(frozen=True)
class Pool:
    name: str
    cap: int | None = None  # the largest size allowed, in bytes
    alignment: int = 64

    def __post_init__(self) -> None:
        require_name(self.name, "pool")
        alignment = power_of_two(self.alignment, f"The alignment of pool {self.name!r}")
        object.__setattr__(self, "alignment", alignment)
        if self.cap is not None:
            cap = whole_number(self.cap, f"The cap of pool {self.name!r}")
            object.__setattr__(self, "cap", cap)


@dataclass(frozen=True)
class Buffer:
    """`size` bytes that are live from time `lower` until just before `upper`."""

    name: str
    size: int
    lower: int
    upper: int
    alignment: int = 1
    candidates: tuple[str, ...] = ()  # names of pools, the preferred one first; none means all

    def __post_init__(self) -> None:
        require_name(self.name, "buffer")
        owner = f"of buffer {self.name!r}"
        names = self.candidates
        checked = {
            "size": whole_number(self.size, f"The size {owner}"),
            "lower": whole_number(self.lower, f"The lower end {owner}", least=-LARGEST),
            "upper": whole_number(self.upper, f"The upper end {owner}", least=-LARGEST),
            "alignment": power_of_two(self.alignment, f"The alignment {owner}"),
            "candidates": (names,) if isinstance(names, str) else tuple(names),
        }
        for field, value in checked.items():
            object.__setattr__(self, field, value)


@dataclass(frozen=True)
class Problem:
    """Buffers, and pools in order of preference.

    Buffers conflict when their lifetimes overlap. Pairs of names in `conflicts` replace that
    rule, and the lifetimes are then ignored. The order within a pair does not matter.
    """

    buffers: Sequence[Buffer]
    pools: Sequence[Pool]
    conflicts: Sequence[tuple[str, str]] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "buffers", tuple(self.buffers))
        object.__setattr__(self, "pools", tuple(self.pools))
        _require_unique((buffer.name for buffer in self.buffers), "buffers")
        _require_unique((pool.name for pool in self.pools), "pools")
        self._require_within_limits()
        for buffer in self.buffers:
            self._require_candidates(buffer)
            if self.conflicts is None:
                require_lifetime(buffer.name, buffer.lower, buffer.upper)
        if self.conflicts is not None:
            object.__setattr__(self, "conflicts", self._distinct_pairs(self.conflicts))

    @cached_property
    def pressure(self) -> int:
        """The largest total size that is live at one moment. No plan's pools add up to less."""
        if self.conflicts is None:
            return peak_load((buffer.lower, buffer.upper, buffer.size) for buffer in self.buffers)
        sizes = {buffer.name: buffer.size for buffer in self.buffers}
        return heaviest_clique(sizes, self.conflicts)

    def candidates_of(self, buffer: Buffer) -> tuple[Pool, ...]:
        return tuple(self._pools_by_name[name] for name in buffer.candidates or self._pools_by_name)

    @cached_property
    def _pools_by_name(self) -> dict[str, Pool]:
        return {pool.name: pool for pool in self.pools}

    def _require_within_limits(self) -> None:
        alignment = max((pool.alignment for pool in self.pools), default=1)
        if sum(buffer.size + buffer.alignment + alignment for buffer in self.buffers) > LARGEST:
            cause = "The buffers add up to more than the limit of 2**62 bytes."
            raise BadValueError(cause, remedy="Use a larger unit.")

    def _require_candidates(self, buffer: Buffer) -> None:
        if not self.pools:
            raise BadValueError(f"Buffer {buffer.name!r} has no pool.", remedy="Give at least one.")
        for name in buffer.candidates:
            if name not in self._pools_by_name:
                raise UnknownNameError(
                    f"Buffer {buffer.name!r} asks for a pool {name!r}, which does not exist.",
                    remedy=f"Choose among {', '.join(self._pools_by_name)}.",
                )

    def _distinct_pairs(self, pairs: Iterable[tuple[str, str]]) -> tuple[tuple[str, str], ...]:
        names = {buffer.name for buffer in self.buffers}
        distinct = set()
        for pair in pairs:
            if len(pair) != 2 or not names.issuperset(pair) or pair[0] == pair[1]:
                raise BadValueError(
                    f"The conflict {pair!r} cannot be used.",
                    remedy="Give the names of two different buffers of the problem.",
                )
            distinct.add((min(pair), max(pair)))
        return tuple(sorted(distinct))


@dataclass(frozen=True)
class Plan:
    placements: Mapping[str, Placement]  # by the buffer's name
    pool_sizes: Mapping[str, int]
    pressure: int

    @classmethod
    def of(cls, problem: Problem, placements: Sequence[Placement]) -> "Plan":
        """The plan that puts the problem's buffers, in their order, at `placements`."""
        by_name = {}
        sizes = {pool.name: 0 for pool in problem.pools}
        for buffer, (pool, offset) in zip(problem.buffers, placements, strict=True):
            by_name[buffer.name] = (pool, offset)
            sizes[pool] = max(sizes.get(pool, 0), offset + buffer.size)
        return cls(by_name, sizes, problem.pressure)

    @property
    def total(self) -> int:
        return sum(self.pool_sizes.values())

    @property
    def ratio(self) -> float:
        """The pools' total size over the memory pressure. It is 1 when no byte is wasted."""
        return self.total / self.pressure if self.pressure else 1.0


def require_lifetime(name: str, lower: int, upper: int, place: str = "") -> None:
    if upper <= lower:
        raise BadValueError(
            f"Buffer {name!r} is never live: its lower end is {lower} and its upper end {upper}.",
            place,
            "Make upper greater than lower. A buffer is live until just before upper.",
        )


def too_many_buffers(place: str = "") -> BadValueError:
    cause = f"There are more buffers than the limit of {BUFFER_LIMIT:,}."
    return BadValueError(cause, place, "Pack them in parts.")


def _require_unique(names: Iterable[str], kind: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise BadValueError(f"{count} {kind} are called {name!r}.", remedy="Rename them.")
