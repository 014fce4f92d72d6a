"""The search for a task's best config, and three ways to choose what to try."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count as counting
from itertools import islice
from math import inf
from random import Random

from tensorglass.compiler.diagnostics.progress import report_progress, showing_progress
from tensorglass.compiler.records.logs import RecordsLike, load_records
from tensorglass.compiler.records.record import Record, Result, TuningWarning
from tensorglass.compiler.tuning.builder import Builder, Built
from tensorglass.compiler.tuning.checks import require_count
from tensorglass.compiler.tuning.runner import Runner
from tensorglass.compiler.tuning.space import DEFAULT
from tensorglass.compiler.tuning.tasks import Task
from tensorglass.runtime.core.errors import BadTypeError, BadValueError

Callback = Callable[[Sequence[Record]], object]

BATCH = 64
_BAR = 20


class Tuner:
    """The base of the tuners, which search one task's configs.

    A subclass says in `candidates` what to try next. No config is tried twice.
    """

    def __init__(self, task: Task, *, random_state: int = 0, batch_size: int = BATCH) -> None:
        if not isinstance(task, Task):
            cause = f"A tuner takes a task, not a {type(task).__name__}."
            raise BadTypeError(cause, remedy="Make one with template.task(...) or extract_tasks.")
        require_count("random_state", random_state, lowest=0)
        require_count("batch_size", batch_size)
        self.task, self.space, self.batch_size = task, task.space, batch_size
        self.random = Random(int(random_state))
        self.trials: dict[int, Record] = {}  # by the index of their configs, in the order measured
        self.others: list[Record] = []  # of the same template, on other workloads
        self.predicted: dict[int, float] = {}

    @property
    def records(self) -> list[Record]:
        return list(self.trials.values())

    @property
    def best(self) -> Record | None:
        """The fastest trial so far that did not fail."""
        return min((r for r in self.records if r.cost < inf), key=lambda r: r.cost, default=None)

    @property
    def trials_since_best(self) -> int:
        costs = [record.cost for record in self.records]
        return len(costs) - 1 - costs.index(min(costs)) if self.best else len(costs)

    @property
    def is_exhausted(self) -> bool:
        return len(self.trials) >= self.space.size

    def load_history(self, records: RecordsLike) -> None:
        """Configs that these have measured are not tried again. A cost model learns from all."""
        for record in load_records(records):
            if record.is_verdict or record.workload[0] != self.task.workload[0]:
                continue
            if record.key != self.task.key:
                self.others.append(record)
            elif record.knobs in self.space:
                self.trials.setdefault(self.space.index(record.knobs), record)

    def tune(
        self,
        n_trial: int,
        early_stopping: int | None = None,
        callbacks: Iterable[Callback] = (),
        *,
        builder: Builder | None = None,
        runner: Runner | None = None,
    ) -> list[Record]:
        """Measure up to `n_trial` more configs, and return their records."""
        require_count("n_trial", n_trial, lowest=0)
        if early_stopping is not None:
            require_count("early_stopping", early_stopping)
        before, callbacks = len(self.trials), list(callbacks)
        total = min(n_trial, self.space.size - before)

        def report(record: Record) -> None:
            report_progress(progress_text(self, record, len(self.trials) - before, total))

        with (
            builder or Builder() as builder,
            runner or Runner() as runner,
            showing_progress("Tuning"),
        ):
            if runner.targets_for(self.task.targets) != self.task.targets:
                wanted = runner.targets_for(self.task.targets).descriptions
                cause = f"{self.task.name} is for another processor than the devices have."
                raise BadValueError(cause, remedy=f"Make the task with target={wanted!r}.")
            while (left := total - (len(self.trials) - before)) > 0:
                self.measure_batch(min(left, self.batch_size), builder, runner, callbacks, report)
                if early_stopping is not None and self.trials_since_best >= early_stopping:
                    break
        self.warn_if_all_failed()
        return self.records[before:]

    def measure_batch(
        self,
        size: int,
        builder: Builder,
        runner: Runner,
        callbacks: Sequence[Callback],
        report: Callable[[Record], None],
    ) -> None:
        """Build them all and then run them all, so that no build disturbs a measurement."""
        task, flops, threads = self.task, self.task.flops, runner.thread_count()
        fresh = self._unseen([DEFAULT], self.candidates(size, builder), self.random_indices())
        indices = list(islice(fresh, min(size, self.space.size - len(self.trials))))
        batch: list[Record] = []

        def keep(index: int, result: Result, built: Built | None = None) -> None:
            self.trials[index] = record = Record(
                task.target.description,
                *task.key,
                self.space[index],
                replace(result, elapsed=result.elapsed + (built.seconds if built else 0)),
                threads,
                flops,
                self.predicted.get(index),
                features=built.features if built else {},
            )
            batch.append(record)
            report(record)

        try:
            made = builder.build(task, [self.space[index] for index in indices])
            runnable = []
            for index, each in zip(indices, made, strict=True):
                if isinstance(each, Result):
                    keep(index, each)
                else:
                    runnable.append((index, each))
            for position, result in runner.run(task, [built for _, built in runnable]):
                keep(runnable[position][0], result, runnable[position][1])
        finally:  # what an interrupted batch has measured is worth keeping too
            for callback in callbacks if batch else ():
                callback(batch)

    def warn_if_all_failed(self) -> None:
        if self.trials and self.best is None:
            results = [record.result for record in self.records]
            examples = {result.error_no: result.message for result in reversed(results)}
            counts = Counter(result.error_no for result in results).most_common()
            lines = [f"{n} {code.name}, such as: {examples[code]}" for code, n in counts]
            message = "\n  ".join(
                [f"All {len(results)} trials of {self.task.name} failed.", *lines]
            )
            warnings.warn(message, TuningWarning, stacklevel=3)

    def candidates(self, size: int, builder: Builder) -> Iterable[int]:
        """Indices to try, the most wanted first. Random ones fill what they leave of a batch."""
        raise NotImplementedError

    def random_indices(self) -> Iterator[int]:
        while True:
            yield self.random.randrange(self.space.size)

    def _unseen(self, *sources: Iterable[int]) -> Iterator[int]:
        seen = set(self.trials)
        for index in (index for source in sources for index in source):
            if index not in seen:
                seen.add(index)
                yield index


def progress_text(tuner: Tuner, latest: Record, done: int, total: int, task: str = "1/1") -> str:
    filled = min(_BAR * done // max(total, 1), _BAR)
    speeds = f"{latest.gflops:.1f} GFLOPS, best {(tuner.best or latest).gflops:.1f}"
    speeds += " (simulated)" * latest.is_simulated
    return f"task {task} [{'#' * filled:.<{_BAR}}] {done}/{total} trials, {speeds}"


class GridTuner(Tuner):
    """Tries the configs in the order of their indices."""

    def candidates(self, size: int, builder: Builder) -> Iterable[int]:
        return counting()


class RandomTuner(Tuner):
    """Tries configs at random."""

    def candidates(self, size: int, builder: Builder) -> Iterable[int]:
        return self.random_indices()


class GeneticTuner(Tuner):
    """Tries crossings and mutations of the fastest configs.

    Each generation is bred from the one before, and from the best few of all.
    """

    def __init__(
        self,
        task: Task,
        *,
        random_state: int = 0,
        batch_size: int = BATCH,
        population: int = 100,
        elites: int = 3,
        mutation: float = 0.1,
    ) -> None:
        super().__init__(task, random_state=random_state, batch_size=batch_size)
        require_count("population", population, lowest=2)
        require_count("elites", elites, lowest=0)
        if not isinstance(mutation, int | float) or not 0 <= mutation <= 1:
            raise BadValueError(f"mutation must be a probability, but is {mutation!r}.")
        self.population, self.elites, self.mutation = population, elites, mutation

    def candidates(self, size: int, builder: Builder) -> Iterator[int]:
        generations = len(self.trials) // self.population
        if not generations:
            return
        ranked = sorted(self.trials, key=lambda index: self.trials[index].cost)
        last = list(self.trials)[(generations - 1) * self.population :][: self.population]
        parents = [
            i for i in dict.fromkeys(last + ranked[: self.elites]) if self.trials[i].cost < inf
        ]
        speeds = [1 / self.trials[index].cost for index in parents]
        for _ in range(20 * size if parents else 0):  # many children have been measured already
            mother, father = map(self.space.digits, self.random.choices(parents, speeds, k=2))
            cut = self.random.randrange(len(mother) + 1)
            genes = zip(mother[:cut] + father[cut:], self.space.lengths, strict=True)
            yield self.space.from_digits([self._mutated(*gene) for gene in genes])

    def _mutated(self, digit: int, length: int) -> int:
        return self.random.randrange(length) if self.random.random() < self.mutation else digit
