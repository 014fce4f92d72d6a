"""What the checking mode finds. It is all plain data, which `dataclasses.asdict` accepts."""

from dataclasses import dataclass, field
from typing import Any, Literal

FaultKind = Literal["race", "divergent barrier", "out of bounds", "uninitialised", "unwritten"]
Triple = tuple[int, ...]  # x, y and z


@dataclass(frozen=True)
class IrLine:
    """A line of a lowered kernel."""

    number: int  # in `str(kernel)`, from 1
    text: str
    statement: int | None = None  # its place in `loops.walk`; None for the signature
    origins: tuple[str, ...] = ()  # the source lines or ONNX nodes that it came from


@dataclass(frozen=True)
class Event:
    """One thread reads or writes one element."""

    line: IrLine
    is_write: bool
    block: Triple
    thread: Triple

    def __str__(self) -> str:
        return f"thread {self.thread} of block {self.block}"


@dataclass(frozen=True)
class Fault:
    """The first that was seen of its kind, for one access of the kernel."""

    kind: FaultKind
    kernel: str
    line: IrLine
    buffer: str
    element: int  # a flat index
    cause: str
    remedy: str
    event: Event | None = None
    other: Event | None = None  # the write that `event` clashes with

    def __str__(self) -> str:
        lines = dict.fromkeys([self.line, *([self.other.line] if self.other else [])])
        shown = [f"{self.kernel}, line {line.number}: {line.text}" for line in lines]
        if origins := self.line.origins:
            shown.append(f"from {'; '.join(origins[:4])}{' and more' * (len(origins) > 4)}")
        return "\n  ".join([f"{self.kind.capitalize()}: {self.cause}", *shown, self.remedy])


@dataclass
class AccessCounts:
    """One load or store of global or shared memory. A request is one warp doing it once."""

    line: IrLine
    launch: int
    buffer: str
    scope: Literal["global", "shared"]
    is_write: bool
    element: str  # as the kernel spells it, with tx, ty and tz for the thread
    width: int  # the elements that a thread moves at once
    requests: int = 0
    # Global memory: the 32-byte sectors that were touched. Shared memory: passes over the banks.
    transactions: int = 0
    ideal_transactions: int = 0  # the fewest that could have served the same requests
    # (thread's number, first element) in the first block that does it, in order, up to a limit.
    touches: list[tuple[int, int]] = field(default_factory=list, repr=False)

    @property
    def efficiency(self) -> float:
        """1.0 if it is coalesced, or free of bank conflicts."""
        return self.ideal_transactions / self.transactions if self.transactions else 1.0

    @property
    def bank_conflicts(self) -> int:
        return self.transactions - self.ideal_transactions if self.scope == "shared" else 0


@dataclass
class LaunchCounts:
    grid: Triple
    block: Triple
    shared_bytes: int
    checked_blocks: int = 0


@dataclass
class KernelReport:
    """The counts are those of the kernel's first call. The faults come from any call."""

    name: str
    text: str = field(repr=False)  # the lowered kernel, to which the lines refer
    calls: int = 0
    launches: list[LaunchCounts] = field(default_factory=list)
    accesses: list[AccessCounts] = field(default_factory=list, repr=False)
    faults: list[Fault] = field(default_factory=list)

    @property
    def coalescing(self) -> float:
        """The share of the sectors of global memory that were needed."""
        counted = [each for each in self.accesses if each.scope == "global"]
        touched = sum(each.transactions for each in counted)
        return sum(each.ideal_transactions for each in counted) / touched if touched else 1.0

    @property
    def bank_conflicts(self) -> int:
        return sum(each.bank_conflicts for each in self.accesses)


@dataclass(repr=False)
class GpuReport:
    kernels: dict[str, KernelReport]  # those that were called and checked
    result: Any = None  # of the function, or None if an access out of bounds stopped it

    @property
    def faults(self) -> list[Fault]:
        return [fault for kernel in self.kernels.values() for fault in kernel.faults]

    def __repr__(self) -> str:
        width = max(map(len, ["Kernel", *self.kernels]))
        rows = [f"{'Kernel':{width}}  Coalescing  Bank conflicts  (simulated)"]
        for each in self.kernels.values():
            rows.append(f"{each.name:{width}}  {each.coalescing:10.0%}  {each.bank_conflicts:14,}")
        return "\n".join([*rows, *(map(str, self.faults) if self.faults else ["No faults."])])
