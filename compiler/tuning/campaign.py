"""Tuning several tasks on one budget, which goes where it is expected to save the most time."""

import time
from collections.abc import Sequence
from dataclasses import replace
from math import inf
from os.path import exists

from tensorglass.compiler.diagnostics.progress import report_progress
from tensorglass.compiler.records.logs import load_records, log_to_file
from tensorglass.compiler.records.record import SIMULATED, Key, Record, best_records
from tensorglass.compiler.tuning import verdicts
from tensorglass.compiler.tuning.boosting import XGBTuner
from tensorglass.compiler.tuning.builder import Builder
from tensorglass.compiler.tuning.runner import Runner
from tensorglass.compiler.tuning.tasks import Task
from tensorglass.compiler.tuning.tuners import (
    BATCH,
    Callback,
    GeneticTuner,
    GridTuner,
    RandomTuner,
    Tuner,
    progress_text,
)
from tensorglass.runtime.core.errors import BadValueError
from tensorglass.runtime.core.files import PathLike, as_path
from tensorglass.runtime.profiling.tables import Table, Tabular, duration

TUNERS = {"xgb": XGBTuner, "random": RandomTuner, "grid": GridTuner, "genetic": GeneticTuner}
SHARINGS = ("gradient", "round-robin")

_USUAL_GAIN = 0.1  # the share of its time that a task is hoped to save by doubling its trials


def require_choice(name: str, value: object, choices: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        remedy = f"Use {' or '.join(map(repr, choices))}."
        raise BadValueError(f"{name} cannot be {value!r}.", remedy=remedy)


class Campaign:
    """It carries on from what its log holds, and `search` carries on from the last `search`."""

    def __init__(
        self,
        tasks: Sequence[Task],
        tuner: str,
        builder: Builder,
        runner: Runner,
        log: PathLike | None = None,
        callbacks: Sequence[Callback] = (),
        random_state: int = 0,
    ) -> None:
        require_choice("tuner", tuner, list(TUNERS))
        self.builder, self.runner = builder, runner
        tasks = [replace(task, has_threads=runner.thread_count() > 1) for task in tasks]
        self.tuners: list[Tuner] = [
            TUNERS[tuner](task, random_state=random_state) for task in tasks
        ]
        earlier = load_records(log) if log is not None and exists(as_path(log)) else []
        earlier = [record for record in earlier if record.threads == runner.thread_count()]
        self._callbacks = [*([] if log is None else [log_to_file(log)]), *callbacks, self._share]
        self.verdicts = {key: r for key, r in best_records(earlier).items() if r.is_verdict}
        self._latest_verdicts = dict(self.verdicts)  # also those that later trials have overtaken
        self._spent = dict.fromkeys(self.tuners, 0.0)  # seconds, in this process
        self._made = dict.fromkeys(self.tuners, 0)  # trials, likewise
        self._share(earlier)
        for each in self.tuners:  # a verdict that later trials have overtaken is made again
            verdict = self.verdicts.get(each.task.key)
            latest = max((record.result.timestamp for record in each.records), default=0)
            if verdict and (verdict.result.timestamp < latest or verdict.knobs not in each.space):
                del self.verdicts[each.task.key]

    def search(
        self,
        trials: int,
        seconds: float = inf,
        sharing: str = "gradient",
        early_stopping: int | None = None,
        batch: int | None = None,
    ) -> None:
        """`seconds` includes the time that `confirm` is expected to take."""
        deadline, done = time.monotonic() + seconds, 0
        batch = batch or min(BATCH, max(1, trials // (4 * len(self.tuners) or 1)))
        turns = dict.fromkeys(self.tuners, 0)

        def report(record: Record) -> None:
            nonlocal done
            done += 1
            self.verdicts.pop(record.key, None)
            task = f"{self.tuners.index(tuner) + 1}/{len(self.tuners)}"
            report_progress(progress_text(tuner, record, done, trials, task))

        while done < trials and (start := time.monotonic()) + self._time_to_confirm() < deadline:
            patience = early_stopping or inf
            open_ = [
                t for t in self.tuners if not t.is_exhausted and t.trials_since_best < patience
            ]
            if not open_:
                break
            if untried := [each for each in open_ if not each.trials]:
                tuner = max(untried, key=lambda each: each.task.weight * each.task.flops)
            elif sharing == "gradient":
                tuner = max(open_, key=lambda each: self._expected_gain(each, seconds < inf))
            else:
                tuner = min(open_, key=turns.__getitem__)
            before, size = done, min(batch, trials - done)
            tuner.measure_batch(size, self.builder, self.runner, self._callbacks, report)
            turns[tuner] += 1
            self._made[tuner] += done - before
            self._spent[tuner] += time.monotonic() - start

    def confirm(self) -> None:
        for number, tuner in enumerate(self.tuners, start=1):
            if tuner.task.key not in self.verdicts:
                report_progress(f"measuring the best of task {number}/{len(self.tuners)} again")
                earlier = self._latest_verdicts.get(tuner.task.key)
                if verdict := verdicts.confirm(tuner, self.builder, self.runner, earlier):
                    self.verdicts[verdict.key] = self._latest_verdicts[verdict.key] = verdict
                    for callback in self._callbacks:
                        callback([verdict])
                tuner.warn_if_all_failed()

    def outcome(self) -> "Outcome":
        return Outcome(self.tuners, self.verdicts)

    def _share(self, records: Sequence[Record]) -> None:
        for tuner in self.tuners:
            tuner.load_history(records)

    def _expected_gain(self, tuner: Tuner, is_timed: bool) -> float:
        """The seconds of a model's run that the next trial may save, or the next second of them.

        A task that has lately improved may go on to. Any task's chances fall as it is searched.
        """
        costs = [record.cost for record in tuner.records]
        best, earlier = min(costs), min(costs[: max(len(costs) // 2, 1)])
        if best == inf:
            return 0.0
        lately = min(earlier / best - 1, _USUAL_GAIN * 2)
        gain = tuner.task.weight * best * (_USUAL_GAIN + lately) / len(costs)
        if is_timed:
            made, spent = self._made[tuner], self._spent[tuner]
            return gain * made / spent if made else inf
        return gain

    def _time_to_confirm(self) -> float:
        seconds = 0.0
        for tuner in self.tuners:
            if tuner.task.key not in self.verdicts and (best := tuner.best):
                heats = (verdicts.finalist_count(tuner) + 1) * verdicts.HEAT_ROUNDS
                seconds += 1 + 2 * (heats + 2 * verdicts.FINAL_ROUNDS) * best.cost
        return seconds


class Outcome(Tabular, list[Record]):
    """The record to use for each task. It shows as a table."""

    def __init__(self, tuners: Sequence[Tuner], confirmed: dict[Key, Record]) -> None:
        super().__init__()
        self._lines = []
        for tuner in tuners:
            record = confirmed.get(tuner.task.key) or tuner.best
            self += [record] if record else []
            counts = (tuner.task.name, str(tuner.task.weight), str(len(tuner.trials)))
            self._lines.append((*counts, *_figures(record, bool(tuner.trials))))

    def as_table(self) -> Table:
        headings = ("Task", "Weight", "Trials", "Default", "Best", "GFLOPS", "Verdict")
        notes = [f"Measured on {name}." for name in dict.fromkeys(r.processor for r in self)]
        notes += [SIMULATED] * any(record.is_simulated for record in self)
        return Table(headings, self._lines, (1, 2, 3, 4, 5), notes)


def verdict_text(record: Record) -> str:
    if record.default_cost is None:
        return "no default to compare with"
    saved = 1 - record.cost / record.default_cost
    return f"{saved:.1%} less time" if saved > 0 else "the default stays"


def _figures(record: Record | None, is_tried: bool) -> tuple[str, ...]:
    if record is None:
        return "", "", "", "every trial failed" if is_tried else "not tried"
    default = duration(1e6 * record.default_cost) if record.default_cost else ""
    return default, duration(1e6 * record.cost), f"{record.gflops:.1f}", verdict_text(record)
