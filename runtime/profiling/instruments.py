"""Instruments for `vm.set_instrument`. Each keeps a record of every call of a kernel or a builtin.

    timer, copies = Timer(), Copies()
    vm.set_instrument(combine(copies, timer))
    vm["main"](x)
    timer.records

They use nothing but the public hook, so each is also a pattern for one of your own. An instrument
follows one call of the machine at a time.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from time import perf_counter_ns
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from tensorglass.runtime.core.dtypes import Array
from tensorglass.runtime.core.errors import BadTypeError
from tensorglass.runtime.cuda.arrays import is_cupy_array
from tensorglass.runtime.executable import Builtin, Constant, Function, Kernel
from tensorglass.runtime.executable.signatures import COPIES, DEVICE_COPIES
from tensorglass.runtime.profiling.meter import Meter, busy_time
from tensorglass.runtime.vm import VirtualMachine
from tensorglass.runtime.vm.instrument import NO_OP, Instrument, Symbol, Verdict

Record = TypeVar("Record")


def combine(*instruments: Instrument) -> Instrument:
    """One instrument made of several. The last is nearest to the call, so put a `Timer` last."""
    for each in instruments:
        if isinstance(each, type) or not callable(each):
            remedy = "Pass functions or instances, as in combine(Copies(), Timer())."
            raise BadTypeError(f"{each!r} is not an instrument.", remedy=remedy)

    def combined(func: object, symbol: Symbol, before_run: bool, *rest: Any) -> Verdict | None:
        for each in instruments if before_run else reversed(instruments):
            verdict = each(func, symbol, before_run, *rest)
            if before_run and verdict is not None and verdict is not NO_OP:
                return verdict
        return None

    return combined


class Recorder(Generic[Record]):
    """The base of these instruments. What `after` returns is added to `records`, unless None."""

    def __init__(self) -> None:
        self.records: list[Record] = []

    def __call__(
        self, func: object, symbol: Symbol, before_run: bool, ret: Any, *args: Any
    ) -> None:
        if isinstance(func, Function) or symbol.call.function == Builtin.INVOKE_CLOSURE:
            return  # A bytecode function or a closure gets no record: the calls that it makes do.
        if before_run:
            self.before(symbol, args)
        elif (record := self.after(symbol, ret, args)) is not None:
            self.records.append(record)

    def before(self, symbol: Symbol, args: Sequence[Any]) -> None:
        """Called before each kernel and builtin."""

    def after(self, symbol: Symbol, ret: Any, args: Sequence[Any]) -> Record | None:
        """Called after each call. Return a record to keep, or None."""
        raise NotImplementedError


class CallTime(NamedTuple):
    name: str
    start_us: float  # by `time.perf_counter`
    duration_us: float


class Timer(Recorder[CallTime]):
    """The time of each call, with a microsecond or two of Python's own. On a GPU, of its launch."""

    def before(self, symbol: Symbol, args: Sequence[Any]) -> None:
        self._start = perf_counter_ns()

    def after(self, symbol: Symbol, ret: Any, args: Sequence[Any]) -> CallTime:
        end = perf_counter_ns()
        return CallTime(str(symbol), self._start / 1000, (end - self._start) / 1000)


class BusyTime(NamedTuple):
    name: str
    busy_us: tuple[float, ...]  # for each thread, the caller first


class ThreadTime(Recorder[BusyTime]):
    """How long each thread works on each call. Spinning and waiting are not work."""

    def __init__(self, vm: VirtualMachine) -> None:
        super().__init__()
        self._threads = vm.threads

    def before(self, symbol: Symbol, args: Sequence[Any]) -> None:
        # The context keeps its meter alive, and ends with the run even if that raises.
        context: Any = symbol.context
        if not hasattr(context, "meter"):
            context.meter = Meter(self._threads)
            context.meter.attach(context)
        self._meter: Meter = context.meter
        self._tallies = self._meter.tallies.copy()
        self._start = perf_counter_ns()

    def after(self, symbol: Symbol, ret: Any, args: Sequence[Any]) -> BusyTime:
        duration = perf_counter_ns() - self._start
        busy = busy_time(self._meter.tallies - self._tallies, duration) / 1000
        return BusyTime(str(symbol), tuple(busy.tolist()))


class CallWork(NamedTuple):
    name: str
    flops: int  # useful, as a textbook counts them
    executed_flops: int
    bytes: int  # modelled: each element that the loops touch, once
    weight_bytes: int  # the part of those that belongs to constants
    vector_share: float | None  # of its operations, loads and stores; None if it is not known


class Operations(Recorder[CallWork]):
    """The operations and bytes of each call, derived from its loops and not measured."""

    def __init__(self, vm: VirtualMachine) -> None:
        super().__init__()
        self._kernels = {kernel.name: kernel for kernel in vm.executable.kernels}
        self._passes = lru_cache(1024)(partial(_passes, self._kernels))

    def after(self, symbol: Symbol, ret: Any, args: Sequence[Any]) -> CallWork:
        name, kernel = str(symbol), self._kernels.get(symbol)
        if kernel is None:
            moved = 2 * total_bytes(args[:1]) if name in COPIES else 0  # read, and then written
            return CallWork(name, 0, 0, moved, 0, None)
        traffic = [each.nbytes for each in arrays_in(args)]
        executed, vector_share = symbol.flops, None
        if kernel.work:
            passes = self._passes(name, tuple(args[len(traffic) :]))
            nests = list(zip(passes, kernel.work, strict=True))
            executed = sum(count * nest.flops for count, nest in nests)
            scalar = sum(count * nest.scalar_steps for count, nest in nests)
            vector = sum(count * nest.vector_steps for count, nest in nests)
            vector_share = vector / (scalar + vector) if scalar + vector else None
            traffic = [
                min(size, sum(count * nest.traffic[position] for count, nest in nests))
                for position, size in enumerate(traffic)
            ]
        pairs = zip(traffic, symbol.call.args, strict=False)
        weights = sum(size for size, operand in pairs if isinstance(operand, Constant))
        return CallWork(name, symbol.flops, executed, sum(traffic), weights, vector_share)


def _passes(kernels: dict[str, Kernel], name: str, sizes: tuple[int, ...]) -> list[int]:
    return [nest.passes(sizes) for nest in kernels[name].work]


class Copy(NamedTuple):
    name: str
    bytes: int
    destination: str  # a device, or "" for a copy within one
    origins: tuple[str, ...]


class Copies(Recorder[Copy]):
    """Each copy that the VM makes, within a device or between two."""

    def after(self, symbol: Symbol, ret: Any, args: Sequence[Any]) -> Copy | None:
        if (name := str(symbol)) not in COPIES:
            return None
        destination = args[1] if name in DEVICE_COPIES else ""
        return Copy(name, total_bytes(args[:1]), destination, symbol.call.origins)


def arrays_in(values: Sequence[Any]) -> Iterator[Array]:
    for value in values:
        if isinstance(value, np.ndarray) or is_cupy_array(value):
            yield value
        elif isinstance(value, tuple):
            yield from arrays_in(value)


def total_bytes(values: Sequence[Any]) -> int:
    return sum(array.nbytes for array in arrays_in(values))
