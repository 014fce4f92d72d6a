"""Where time is lost: how much longer each kernel takes than the machine's ceilings demand.

A kernel needs at least the time of its operations at the peak rate, and at least that of its bytes
at the bandwidth of wherever they lie. Weights come round once in a run, so they lie in a memory
that holds all the weights. Other tensors have just been written, so one that holds the call's will
do. The floor is modelled; the time above it, and the threads' share in that, are measured.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tensorglass.runtime.profiling.ceilings import Ceilings
from tensorglass.runtime.profiling.rows import Group, Row, grouped
from tensorglass.runtime.profiling.tables import Table, Tabular, amount, duration

_MOSTLY = 0.5


@dataclass(frozen=True)
class Loss:
    group: Group
    floor_us: float  # modelled
    lost_us: float
    share: float  # of all the calls' time: the distance from the ceiling, times the kernel's share
    reason: str
    evidence: str

    @property
    def efficiency(self) -> float:
        """How near the kernel comes to its ceiling, from 0 to 1."""
        return 1 - self.lost_us / self.group.duration_us


@dataclass(frozen=True, repr=False)
class Losses(Tabular):
    """The largest loss comes first."""

    ranked: tuple[Loss, ...]

    def __iter__(self) -> Iterator[Loss]:
        return iter(self.ranked)

    def __len__(self) -> int:
        return len(self.ranked)

    def __getitem__(self, index: int) -> Loss:
        return self.ranked[index]

    def as_table(self) -> Table:
        headings = ("Kernel", "Lost", "Of the run", "Of its ceiling", "Reason")
        lines = [
            (
                each.group.name,
                duration(each.lost_us),
                f"{each.share:.1%}",
                f"{each.efficiency:.0%}",
                f"{each.reason}: {each.evidence}",
            )
            for each in self.ranked
        ]
        note = "Times and ceilings are measured. Bytes, and so each kernel's ceiling, are modelled."
        return Table(headings, lines, (1, 2, 3), [note])


def find_losses(rows: Sequence[Row], ceilings: Ceilings) -> Losses:
    total_us = sum(row.duration_us for row in rows)
    # A loop passes the same weights again and again, from one site.
    weights = sum({row.site: row.weight_bytes for row in rows}.values())
    losses = []
    for group in grouped(rows):
        if not group.duration_us or not group.has_ceilings:
            continue
        fresh = group.bytes - group.weight_bytes
        memory_us = 1e6 * group.weight_bytes / ceilings.bandwidth(weights)
        memory_us += 1e6 * fresh / ceilings.bandwidth(fresh // group.count)
        compute_us = 1e6 * group.executed_flops / ceilings.flops
        floor_us = max(memory_us, compute_us)
        lost_us = max(group.duration_us - floor_us, 0)
        bound = _bound(group, compute_us, memory_us, ceilings)
        reason, evidence = _reason(group, lost_us, bound)
        losses.append(Loss(group, floor_us, lost_us, lost_us / total_us, reason, evidence))
    return Losses(tuple(sorted(losses, key=lambda each: -each.lost_us)))


def _bound(group: Group, compute_us: float, memory_us: float, ceilings: Ceilings) -> str:
    """A roof holds a kernel back only if it is near: otherwise the roofline has no explanation."""
    near_us = _MOSTLY * group.duration_us
    if compute_us >= max(memory_us, near_us):
        return "compute bound"
    from_main_memory_us = 1e6 * group.bytes / ceilings.bandwidths[-1][1]
    return "memory bound" if max(memory_us, from_main_memory_us) >= near_us else "under both roofs"


def _reason(group: Group, lost_us: float, bound: str) -> tuple[str, str]:
    seconds = group.duration_us / 1e6
    traffic = f"{amount(group.bytes / seconds, 'B/s')} (modelled)"
    if not group.executed_flops and group.bytes:
        reason = "a copy" if group.is_copy else "a layout copy"
        return reason, f"no float arithmetic; moves {amount(group.bytes, 'B')} at {traffic}"
    idle_us = group.duration_us - sum(group.busy_us) / len(group.busy_us) if group.busy_us else 0
    idle = f"threads wait {idle_us / group.duration_us:.0%} of the time"
    # Waiting counts as a reason once it explains a third of the loss.
    is_idle = idle_us > max(lost_us / 3, group.duration_us / 10)
    if group.vector_share is not None and group.vector_share < _MOSTLY:
        scalar = f"{1 - group.vector_share:.0%} of its work is scalar"
        return "not vectorised", f"{scalar}, and {idle}" if is_idle else scalar
    if is_idle:
        return "idle threads", idle
    return bound, f"{amount(group.executed_flops / seconds, 'FLOP/s')}, and {traffic}"
