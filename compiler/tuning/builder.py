"""The builder: compiles candidates, through the one pipeline, in parallel worker processes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from time import perf_counter
from typing import Any

from tensorglass.compiler.driver import build
from tensorglass.compiler.driver.pickling import pickled
from tensorglass.compiler.driver.processes import Lost, Process, share_out
from tensorglass.compiler.passes.loops.verify_gpu_limits import GpuLimitError
from tensorglass.compiler.records.record import ErrorNo, Result
from tensorglass.compiler.strategies.knobs import Config, InstantiationError, Knobs
from tensorglass.compiler.strategies.panels import Panels
from tensorglass.compiler.tuning.checks import require_count, require_positive
from tensorglass.compiler.tuning.features import loop_features
from tensorglass.compiler.tuning.resource import Resource
from tensorglass.compiler.tuning.shipping import Parcel, packed_context, unpacked_context
from tensorglass.compiler.tuning.tasks import Task
from tensorglass.runtime.core.errors import Error
from tensorglass.runtime.core.garbage import without_collections
from tensorglass.runtime.cpu.thread_pool import default_thread_count


@dataclass(frozen=True)
class Built:
    executable: bytes = field(repr=False)
    panels: Panels | None  # how it wants its weights packed, if not as the task's kernel does
    features: Mapping[str, float]
    seconds: float


class Builder(Resource):
    """Compiles candidates in parallel, in other processes.

    Builds under the current `PassContext`. `config` overrides keys of that one's config.
    """

    def __init__(
        self,
        *,
        timeout: float = 10,
        processes: int | None = None,
        config: Mapping[str, Any] | None = None,
    ) -> None:
        count = default_thread_count() if processes is None else processes
        require_positive("timeout", timeout)
        require_count("processes", count)
        self.timeout, self.config = timeout, dict(config or {})
        self._processes = [Process() for _ in range(count)]

    def build(self, task: Task, configs: Sequence[Config]) -> list[Built | Result]:
        """For each config its code, or how it failed."""
        made = self._for_each(_build, task, configs)
        return [self._failure(each) if isinstance(each, Lost) else each for each in made]

    def describe(self, task: Task, configs: Sequence[Config]) -> list[Mapping[str, float]]:
        """The features of each config, at the cost of scheduling it. Empty for one that fails."""
        return [{} if isinstance(x, Lost) else x for x in self._for_each(_describe, task, configs)]

    def close(self) -> None:
        """End the worker processes. They start again if they are needed."""
        for process in self._processes:
            process.stop()

    def _for_each(
        self, work: Callable[..., Any], task: Task, configs: Sequence[Config]
    ) -> list[Any]:
        parcel = Parcel.of(task, task.targets, f"The template of {task.name}")
        function = partial(work, parcel, packed_context(self.config))
        with self:
            return share_out(self._processes, self.timeout, function, configs)

    def _failure(self, lost: Lost) -> Result:
        if lost.is_timeout:
            message = f"The build took over {self.timeout:g} s."
            return Result((), ErrorNo.BUILD_TIMEOUT, message, self.timeout)
        return Result((), ErrorNo.COMPILE_HOST, lost.message)


def message_of(error: BaseException) -> str:
    return error.cause if isinstance(error, Error) else f"{type(error).__name__}: {error}"


@without_collections()
def _build(parcel: Parcel, context: bytes, config: Config) -> Built | Result:
    start, blame = perf_counter(), ErrorNo.UNKNOWN_ERROR
    try:
        task: Task = parcel.open()
        with unpacked_context(context):
            kernel = task.instantiate(config)[0].kernel
            blame = ErrorNo.COMPILE_HOST
            executable = build.compile(kernel, task.targets)
        panels = task.tunable.new_panels(Knobs(config)) if task.tunable else None
        features = loop_features(kernel, task.sizes)
        return Built(pickled(executable, "The code"), panels, features, perf_counter() - start)
    except (Exception, SystemExit) as error:
        if isinstance(error, InstantiationError | GpuLimitError):
            blame = ErrorNo.INSTANTIATION_ERROR
        return Result((), blame, message_of(error), perf_counter() - start)


@without_collections()
def _describe(parcel: Parcel, context: bytes, config: Config) -> Mapping[str, float]:
    try:
        task: Task = parcel.open()
        with unpacked_context(context):
            return loop_features(task.instantiate(config)[0].kernel, task.sizes)
    except (Exception, SystemExit):  # its build will say why, should it be chosen all the same
        return {}
