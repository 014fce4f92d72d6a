"""The rows of a profile: one for each call, or one for each set of like calls."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

from tensorglass.runtime.executable.signatures import COPIES

# Part of the device's name, so that every table, plot and file which shows the time says it.
SIMULATED = " (simulated on the CPU)"


@dataclass(frozen=True)
class Row:
    """One call. Times are measured; operations and bytes are derived from the kernel's loops."""

    name: str
    kind: str  # "kernel" or "builtin"
    device: str
    duration_us: float  # the median of `samples_us`
    flops: int  # Useful operations, as a textbook counts them. A multiply-add is two.
    bytes: int  # Modelled: each element that the call touches, once.
    shapes: str
    origins: tuple[str, ...]
    executed_flops: int = 0  # Padding adds to these, and Winograd's method saves some.
    weight_bytes: int = 0  # the part of `bytes` that belongs to constants
    vector_share: float | None = None  # of its operations, loads and stores
    start_us: float = 0.0
    busy_us: tuple[float, ...] = ()  # for each thread, the caller first
    allocated_bytes: int = 0  # what the run holds of the allocators' memory after this call
    scope: tuple[str, ...] = ()  # the model's modules around it, the outermost first
    site: str = ""  # the function and the position of its instruction, as in "main:12"
    samples_us: tuple[float, ...] = ()  # one for each run

    @property
    def is_copy(self) -> bool:
        return self.name in COPIES

    @property
    def is_work(self) -> bool:
        """Whether it is a kernel or a copy, as opposed to the VM's own bookkeeping."""
        return self.kind == "kernel" or self.is_copy

    @property
    def is_simulated(self) -> bool:
        return self.device.endswith(SIMULATED)

    @property
    def has_ceilings(self) -> bool:
        """Only those of the host's processor are measured."""
        if self.is_copy:
            return not self.device.startswith("cuda:")
        return self.kind == "kernel" and self.device.startswith("cpu:")


@dataclass(frozen=True, kw_only=True)
class Group(Row):
    """The calls of equal name, shapes and device, added up."""

    count: int
    percent: float
    calls: tuple[int, ...]  # indices into the profile's rows


def grouped(rows: Sequence[Row]) -> list[Group]:
    """The slowest come first."""
    alike: dict[tuple[str, str, str], list[int]] = defaultdict(list)
    for index, row in enumerate(rows):
        alike[row.name, row.shapes, row.device].append(index)
    total_us = sum(row.duration_us for row in rows)
    groups = [merged(rows, calls, total_us) for calls in alike.values()]
    return sorted(groups, key=lambda group: -group.duration_us)


def merged(all_rows: Sequence[Row], calls: list[int], total_us: float) -> Group:
    rows = [all_rows[index] for index in calls]
    duration_us = sum(row.duration_us for row in rows)
    return Group(
        name=rows[0].name,
        kind=rows[0].kind,
        device=rows[0].device,
        duration_us=duration_us,
        flops=sum(row.flops for row in rows),
        bytes=sum(row.bytes for row in rows),
        shapes=rows[0].shapes,
        origins=tuple(dict.fromkeys(origin for row in rows for origin in row.origins)),
        executed_flops=sum(row.executed_flops for row in rows),
        weight_bytes=sum(row.weight_bytes for row in rows),
        vector_share=rows[0].vector_share,
        start_us=rows[0].start_us,
        busy_us=tuple(map(sum, zip_longest(*(row.busy_us for row in rows), fillvalue=0.0))),
        count=len(rows),
        percent=100 * duration_us / total_us if total_us else 0.0,
        calls=tuple(calls),
    )
