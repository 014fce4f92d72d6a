"""One trial, and its form as a line of JSON."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from math import inf
from statistics import fmean
from time import time
from typing import Any

from tensorglass.compiler.target import Target
from tensorglass.runtime.core.devices import gpusim
from tensorglass.runtime.core.stored import JsonReader, require_version

VERSION = 1
READER = JsonReader("The record", "Delete it, or tune again.")
SIMULATED = "These are the simulator's times on the CPU. They say nothing of a GPU's speed."

Workload = tuple[Any, ...]  # a template's name, then its arguments
Key = tuple[str, Workload]  # a processor and a workload


class TuningWarning(UserWarning):
    """A record that is missing, stale or unreadable, or a size that had to be guessed."""


class ErrorNo(IntEnum):
    """Whether a trial was measured, or else how it failed."""

    NO_ERROR = 0
    INSTANTIATION_ERROR = 1
    COMPILE_HOST = 2
    COMPILE_DEVICE = 3
    RUNTIME_DEVICE = 4
    WRONG_ANSWER = 5
    BUILD_TIMEOUT = 6
    RUN_TIMEOUT = 7
    UNKNOWN_ERROR = 8


@dataclass(frozen=True)
class Result:
    """How a trial went. `costs` has the seconds of a call, for each repeat."""

    costs: tuple[float, ...] = ()  # the seconds of one call, for each repeat
    error_no: ErrorNo = ErrorNo.NO_ERROR
    message: str = ""
    elapsed: float = 0.0  # for building and running together
    timestamp: float = field(default_factory=time)

    @property
    def cost(self) -> float:
        """The mean, or infinity for a failure, so that one never becomes the best."""
        return inf if self.error_no or not self.costs else fmean(self.costs)


@dataclass(frozen=True)
class Record:
    """One trial: a workload, the values of its knobs, and the result. A log has one a line."""

    target: str
    processor: str
    workload: Workload
    knobs: Mapping[str, Any]
    result: Result
    threads: int = 1
    flops: int = 0
    predicted: float | None = None  # the seconds that the cost model expected
    # Only in a verdict, which is a winner measured again in turns with the default schedule.
    default_cost: float | None = None
    features: Mapping[str, float] = field(default_factory=dict, repr=False)

    @property
    def key(self) -> Key:
        return self.processor, self.workload

    @property
    def cost(self) -> float:
        """The mean seconds of a call."""
        return self.result.cost

    @property
    def gflops(self) -> float:
        return self.flops / self.cost / 1e9

    @property
    def is_simulated(self) -> bool:
        """Whether its times are those of a CPU that plays a GPU, and say nothing of a real one."""
        return self.target.partition(" ")[0] == gpusim.name

    @property
    def is_verdict(self) -> bool:
        return self.default_cost is not None

    def to_json(self) -> dict[str, Any]:
        """A line of a log, as plain data."""
        result = vars(self.result) | {"error_no": int(self.result.error_no)}
        given = {name: value for name, value in vars(self).items() if value not in (None, {})}
        return {"version": VERSION, **given, "knobs": dict(self.knobs), "result": result}

    @staticmethod
    def from_json(line: Any) -> "Record":
        """Read what `to_json` returned."""
        fields = READER.read(dict[str, object], line)
        require_version(fields.get("version"), VERSION, READER.subject)
        if isinstance(result := fields.get("result"), dict):
            fields["result"] = {"timestamp": 0, **result}  # and not the time of reading
        record = READER.read(Record, fields)
        if not record.workload:
            raise READER.damaged("its workload is empty")
        for seconds in (*record.result.costs, record.predicted, record.default_cost):
            if seconds is not None and seconds <= 0:
                raise READER.wrong("a time", seconds, "above 0")
        if record.flops < 0:
            raise READER.wrong("flops", record.flops, "0 or more")
        knobs = {name: _frozen(value) for name, value in record.knobs.items()}
        return replace(record, workload=_frozen(record.workload), knobs=knobs)


def processor_of(target: Target) -> str:
    """What a record is measured on. It applies to no other."""
    name = target.processor.name
    if target.kind == gpusim.name and target.gpu:
        return f"{name}, simulating {target.gpu.arch}"
    if target.gpu:
        return target.gpu.arch
    return name if target.kind == "cpu" else f"{target.description} on {name}"


def best_records(records: Iterable[Record]) -> dict[Key, Record]:
    """For each key the latest verdict, since a trial can be lucky. Or else the fastest trial."""
    best: dict[Key, Record] = {}
    for record in (each for each in records if each.cost < inf):
        rival = best.setdefault(record.key, record)
        if _rank(record) >= _rank(rival):
            best[record.key] = record
    return best


def _rank(record: Record) -> tuple[bool, float]:
    return record.is_verdict, record.result.timestamp if record.is_verdict else -record.cost


def _frozen(value: Any) -> Any:
    if isinstance(value, dict):
        raise READER.wrong("a knob or an argument", value, "a number, a string or a list")
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value
