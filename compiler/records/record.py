"""One trial, and its form as a line of JSON."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from math import inf
from statistics import fmean
from time import time
from typing import Any

from tensorglass.compiler.target import Target
from tensorglass.runtime.core.devices import gpusim
from tensorglass.runtime.core.errors import FormatError

VERSION = 1
SIMULATED = "These are the simulator's times on the CPU. They say nothing of a GPU's speed."

Workload = tuple[Any, ...]  # a template's name, then its arguments
Key = tuple[str, Workload]  # a processor and a workload


class TuningWarning(UserWarning):
    """A record that is missing, stale or unreadable, or a size that had to be guessed."""


class ErrorNo(IntEnum):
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
        result = vars(self.result) | {"error_no": int(self.result.error_no)}
        given = {name: value for name, value in vars(self).items() if value not in (None, {})}
        return {"version": VERSION, **given, "knobs": dict(self.knobs), "result": result}

    @staticmethod
    def from_json(line: Any) -> "Record":
        if isinstance(line, dict) and line.get("version", VERSION) != VERSION:
            raise FormatError(
                f"The record has version {line['version']!r}, and this release reads {VERSION}.",
                remedy="Upgrade Tensorglass, or tune again.",
            )
        try:
            return _decoded(line)
        except KeyError as error:
            raise FormatError(f"The record has no {error}.") from None
        except (TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
            raise FormatError(f"This is not a tuning record: {error}.") from None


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


def _decoded(line: dict[str, Any]) -> Record:
    result, _ = line["result"], line["version"]
    if not isinstance(line["workload"], list | tuple) or not line["workload"]:
        raise ValueError("its workload is no list")
    predicted, default_cost = line.get("predicted"), line.get("default_cost")
    return Record(
        str(line["target"]),
        str(line["processor"]),
        _frozen(line["workload"]),
        {name: _frozen(value) for name, value in line["knobs"].items()},
        Result(
            tuple(map(_seconds, result["costs"])),
            ErrorNo(result["error_no"]),
            str(result.get("message", "")),
            float(result.get("elapsed", 0)),
            float(result.get("timestamp", 0)),
        ),
        int(line.get("threads", 1)),
        int(line.get("flops", 0)),
        None if predicted is None else _seconds(predicted),
        None if default_cost is None else _seconds(default_cost),
        {name: _finite(value) for name, value in line.get("features", {}).items()},
    )


def _frozen(value: Any) -> Any:
    if isinstance(value, dict):
        raise ValueError("a value is an object")
    if isinstance(value, float):
        return _finite(value)
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value


def _finite(value: Any) -> float:
    if not -inf < value < inf:
        raise ValueError(f"a number is {value}")
    return float(value)


def _seconds(value: Any) -> float:
    if _finite(value) <= 0:
        raise ValueError(f"a time is {value}")
    return float(value)
