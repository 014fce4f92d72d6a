"""Templates, and tasks: a template or a model's kernel, bound to its sizes and its target."""

import linecache
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from random import Random
from typing import Any

from tensorglass.compiler.arith.buffer import Buffer
from tensorglass.compiler.arith.dims import evaluate_dim
from tensorglass.compiler.arith.expr import Var
from tensorglass.compiler.ir.flops import count_flops
from tensorglass.compiler.ir.loops import Kernel
from tensorglass.compiler.records.history import history_with, warn_of_default
from tensorglass.compiler.records.record import Key, Workload, processor_of
from tensorglass.compiler.schedule.lookup import ScheduleError
from tensorglass.compiler.schedule.schedule import Schedule
from tensorglass.compiler.strategies.knobs import Config, InstantiationError, Knobs, plain
from tensorglass.compiler.strategies.nest import GRAIN
from tensorglass.compiler.strategies.tunable import BUILT_IN, Tunable
from tensorglass.compiler.target import Target, Targets, TargetsLike, as_target, as_targets
from tensorglass.compiler.tuning.space import DEFAULT, ConfigSpace
from tensorglass.runtime.core.errors import BadTypeError, BadValueError
from tensorglass.runtime.core.once import cached_property

_TRIES_FOR_A_KERNEL = 1000


@dataclass(frozen=True, repr=False)
class Task:
    """One thing to tune: a template with its arguments, or a kernel of a model, for a target."""

    name: str
    workload: Workload
    targets: Targets  # the first is the kernel's own
    make: Callable[[Knobs], Schedule]
    reference: Callable[..., Any] | None = None  # from input arrays to the right results
    # Only for the kernel of a model:
    tunable: Tunable | None = None
    weight: int = 1  # how often the model calls it
    sizes: Mapping[Var, int] = field(default_factory=dict)  # at which to measure symbolic sizes
    model_bytes: int = 0  # of all its weights, which push this kernel's out of the caches
    has_threads: bool = True  # whether it will be measured on several

    def __repr__(self) -> str:
        return f"<Task {self.name} on {self.target.description}, weight {self.weight}>"

    @property
    def target(self) -> Target:
        return self.targets.given[0]

    @property
    def key(self) -> Key:
        return processor_of(self.target), self.workload

    @cached_property
    def space(self) -> ConfigSpace:
        """Every combination of the knobs' values."""
        knobs = Knobs(target=self.target)
        with suppress(InstantiationError, ScheduleError):  # other configs may do better
            self.make(knobs)
        if self.tunable and not self.has_threads and GRAIN in knobs.options:
            del knobs.options[GRAIN]  # one thread cannot tell its values apart
        return ConfigSpace(knobs.options)

    @cached_property
    def kernel(self) -> Kernel:
        """The computation with no schedule, which is what every candidate must agree with."""
        if self.tunable:
            return Schedule(self.tunable.kernel).start
        random, size = Random(0), self.space.size
        others = (
            range(size) if size <= _TRIES_FOR_A_KERNEL else iter(lambda: random.randrange(size), -1)
        )
        reason = ""
        for index in islice(chain([DEFAULT], others), 1 + _TRIES_FOR_A_KERNEL):
            try:
                return self._checked(self.make(Knobs(self.space[index], self.target))).start
            except (InstantiationError, ScheduleError) as refusal:
                reason = refusal.cause
        cause = f"No config of {self.name} was found to make a schedule. {reason}"
        raise InstantiationError(cause, remedy="Make each knob's first value one that works.")

    @cached_property
    def flops(self) -> int:
        """The operations of one call, for reporting GFLOP/s."""
        if symbols := [var.name for var in self.kernel.sizes if var not in self.sizes]:
            cause = f"{self.name} cannot be measured without a value for {', '.join(symbols)}."
            raise BadValueError(cause, remedy="Make the sizes arguments of the template.")
        return evaluate_dim(count_flops(self.kernel), self.sizes)

    def instantiate(self, config: Config) -> tuple[Schedule, tuple[Buffer, ...]]:
        """The schedule of a config, and its kernel's parameters."""
        knobs = Knobs(config, self.target)
        try:
            schedule = self._checked(self.make(knobs))
        except ScheduleError as refusal:
            knobs.reject(refusal.cause)
        knobs.require_accepted()
        return schedule, schedule.kernel.params

    def _checked(self, made: object) -> Schedule:
        if not isinstance(made, Schedule):
            cause = f"The template {self.workload[0]} returned a {type(made).__name__}."
            raise BadTypeError(cause, remedy="Return a tg.Schedule.")
        return made


class Template:
    """A function `(knobs, *arguments)` that returns a schedule."""

    def __init__(self, function: Callable[..., Schedule], name: str) -> None:
        self.function, self.name, self.__doc__ = function, name, function.__doc__
        # A @kernel inside it is read from its source, which a worker has no file for in a notebook.
        self._lines = linecache.getlines(self._file)

    @property
    def _file(self) -> str:
        return str(getattr(getattr(self.function, "__code__", None), "co_filename", ""))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        linecache.cache[self._file] = (0, None, self._lines, self._file)

    def task(
        self,
        *arguments: Any,
        target: TargetsLike = "cpu",
        host: Target | str | None = None,
        reference: Callable[..., Any] | None = None,
    ) -> Task:
        """The task for these arguments. Candidates must agree with `reference`, if given."""

        def make(knobs: Knobs) -> Schedule:
            return self.function(knobs, *arguments)

        name = f"{self.name}({', '.join(map(repr, arguments))})"
        return Task(name, (self.name, *plain(arguments)), with_host(target, host), make, reference)

    def __call__(self, *arguments: Any, target: TargetsLike = "cpu") -> Schedule:
        """The best schedule that `apply_history_best` knows, or else the default one."""
        task, history = self.task(*arguments, target=target), history_with(None)
        if history is not None:
            try:
                return task.instantiate(history[task.key].knobs)[0]
            except InstantiationError as refusal:
                warn_of_default(self.name, task.key, refusal.cause)
            except KeyError:
                warn_of_default(self.name, task.key)
        return task.instantiate({})[0]


def template(definition: Callable[..., Schedule] | str) -> Any:
    """Decorator: make a template of a function `(knobs, *arguments)` that returns a schedule.

    `@template`, or `@template("name")` if logs should not know it by the function's name.
    """

    def decorate(function: Callable[..., Schedule]) -> Template:
        if not callable(function):
            raise BadTypeError(
                f"A template is made from a function, but got {function!r}.",
                remedy="Decorate a function that takes the knobs, and returns a Schedule.",
            )
        name = definition if isinstance(definition, str) else function.__name__
        if name == BUILT_IN:
            raise BadValueError(f"The name {name} is taken.", remedy="Choose another.")
        return Template(function, name)

    return decorate if isinstance(definition, str) else decorate(definition)


def with_host(target: TargetsLike, host: Target | str | None) -> Targets:
    """Fold a separate host into the targets, so that all who see the task see the same pair."""
    targets = as_targets(target)
    if host is None or as_target(host) in targets.given:
        return targets
    if as_target(host).kind != "cpu" or targets.host in targets.given:
        cause = f"{as_target(host).description!r} cannot be the host of {targets.descriptions!r}."
        raise BadValueError(cause, remedy="A build has one host, which is a CPU. Name it once.")
    return Targets((*targets.given, as_target(host)))
