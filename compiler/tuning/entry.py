"""`tg.tune`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from math import inf
from typing import Any

from tensorglass.compiler.diagnostics.progress import showing_progress
from tensorglass.compiler.driver.build import Program
from tensorglass.compiler.target import TargetsLike, as_targets
from tensorglass.compiler.tuning.builder import Builder
from tensorglass.compiler.tuning.campaign import SHARINGS, TUNERS, Campaign, Outcome, require_choice
from tensorglass.compiler.tuning.checks import require_count, require_positive
from tensorglass.compiler.tuning.cluster import ClusterRunner
from tensorglass.compiler.tuning.extraction import extract_tasks
from tensorglass.compiler.tuning.runner import Runner
from tensorglass.compiler.tuning.tasks import Task
from tensorglass.compiler.tuning.tuners import Callback
from tensorglass.runtime.core.errors import BadValueError
from tensorglass.runtime.core.files import PathLike

# A model's kernels take from microseconds to a tenth of a second.
TIMING: dict[str, Any] = {"number": 1, "repeat": 5, "min_repeat_ms": 1}


def tune(
    mod: Program | Task | Sequence[Task],
    target: TargetsLike = "cpu",
    trials: int = 200,
    tuner: str = "xgb",
    log: PathLike | None = "tuning.jsonl",
    executor: Any = None,
    *,
    key: str | None = None,
    seconds: float | None = None,
    sizes: Mapping[str, int] | None = None,
    threads: int | None = None,
    early_stopping: int | None = None,
    sharing: str = "gradient",
    random_state: int = 0,
    callbacks: Iterable[Callback] = (),
    builder: Builder | None = None,
    runner: Runner | None = None,
) -> Outcome:
    """Try other schedules for a model's kernels, and return the record to use for each.

    `tg.compile(mod, records=...)` takes the result, or the log. docs/tuning.md has the options.
    """
    require_count("trials", trials, lowest=0)
    require_choice("tuner", tuner, list(TUNERS))
    require_choice("sharing", sharing, SHARINGS)
    if seconds is not None:
        require_positive("seconds", seconds)
    if early_stopping is not None:
        require_count("early_stopping", early_stopping)
    with builder or Builder() as builder, _runner(runner, executor, key, threads) as runner:
        given = [mod] if isinstance(mod, Task) else mod
        if isinstance(given, Sequence) and all(isinstance(each, Task) for each in given):
            tasks = [_for_runner(task, runner) for task in {t.key: t for t in given}.values()]
        else:
            program: Any = mod
            tasks = extract_tasks(program, runner.targets_for(as_targets(target)), sizes)
        with showing_progress("Tuning"):
            campaign = Campaign(tasks, tuner, builder, runner, log, list(callbacks), random_state)
            campaign.search(trials, seconds or inf, sharing, early_stopping)
            campaign.confirm()
    return campaign.outcome()


def _runner(given: Runner | None, executor: Any, key: str | None, threads: int | None) -> Runner:
    if given is not None and (executor, key, threads) != (None, None, None):
        remedy = "Give those to Runner or ClusterRunner instead."
        raise BadValueError("runner= takes the place of executor, key and threads.", remedy=remedy)
    if executor is not None:
        return ClusterRunner(executor, key, threads=threads, **TIMING)
    if key is not None:
        raise BadValueError("key= names the devices of a cluster.", remedy="Add executor=.")
    return given or Runner(threads=threads, **TIMING)


def _for_runner(task: Task, runner: Runner) -> Task:
    targets = runner.targets_for(task.targets)
    if targets == task.targets:
        return task
    if task.tunable:
        cause = f"{task.name} was lowered for another processor than the devices have."
        raise BadValueError(cause, remedy=f"Extract it with target={targets.descriptions!r}.")
    return replace(task, targets=targets)
