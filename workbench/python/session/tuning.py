"""The searches of a session: one for each kernel that has been tuned, kept to resume."""

from collections.abc import Iterator
from dataclasses import replace

from tensorglass.compiler.diagnostics.progress import listening_to_progress
from tensorglass.compiler.driver.tracing import Trace
from tensorglass.compiler.records.record import Record
from tensorglass.compiler.tuning.builder import Builder
from tensorglass.compiler.tuning.campaign import TUNERS, Campaign
from tensorglass.compiler.tuning.entry import TIMING
from tensorglass.compiler.tuning.extraction import sizes_for, tasks_of
from tensorglass.compiler.tuning.runner import Runner
from tensorglass.compiler.tuning.space import DEFAULT
from tensorglass.compiler.tuning.tasks import Task
from tensorglass.runtime.core.errors import BadValueError, UnknownNameError
from tensorglass.workbench.session.profiling.background import Background
from tensorglass.workbench.session.profiling.desk import desk_of
from tensorglass.workbench.session.session import Session

_BATCH = 16  # small, so that trials keep arriving
_LAST_STEP_SECONDS = 10  # that a stopped search may need in order to wind up


def tasks_by_kernel(session: Session, branch: int) -> dict[str, Task]:
    """Symbolic sizes are those of the inputs that were last profiled."""
    trace = session.trace(branch)
    if not trace.has_code:
        cause = "This branch has not compiled to the end, so there is nothing to tune."
        raise BadValueError(cause, remedy="Choose another branch.")
    shapes = [getattr(each, "shape", ()) for each in desk_of(session).inputs or ()]
    sizes = sizes_for(trace.source, shapes) if shapes else {}
    key = ("tasks", branch, *sizes.items())
    return session.remember(key, lambda: tasks_of(trace.unscheduled, trace.target, sizes)[0])


def search_of(session: Session, branch: int, kernel: str) -> "Search":
    """Branches share the search of a kernel that they have in common."""
    if (task := tasks_by_kernel(session, branch).get(kernel)) is None:
        raise UnknownNameError(
            f"{kernel} has no knobs. Those with a sum or another reduction have, unless you "
            "wrote their loops yourself.",
            remedy="Choose one from the list.",
        )
    threads = desk_of(session).threads
    key = ("search", task.key, *task.sizes.items(), threads)
    return session.remember(key, lambda: Search(session.trace(branch), task, threads))


class Search:
    """Candidates are built and run in other processes, and a thread here only waits for them."""

    def __init__(self, trace: Trace, task: Task, threads: int) -> None:
        self.task = replace(task, has_threads=threads > 1)
        self.threads, self.context = threads, trace.context
        self.background: Background | None = None
        self.activity = ""
        self._campaign: Campaign | None = None

    @property
    def trials(self) -> list[Record]:
        """The default comes first, though its batch's failed builds are recorded before it runs."""
        trials = dict(self._campaign.tuners[0].trials) if self._campaign else {}
        return [trials.pop(DEFAULT), *trials.values()] if DEFAULT in trials else []

    @property
    def verdict(self) -> Record | None:
        return self._campaign.verdicts.get(self.task.key) if self._campaign else None

    @property
    def is_running(self) -> bool:
        return self.background is not None and self.background.is_running

    def start(self, tuner: str, trials: int) -> None:
        """Try so many more configs, and then measure the best again."""
        self.stop(_LAST_STEP_SECONDS)
        self.activity = "starting"
        self.background = Background("Tuning", self._work(tuner, trials))

    def stop(self, patience: float = 0) -> None:
        if self.background:
            self.background.stop(patience)

    def _work(self, tuner: str, trials: int) -> Iterator[str]:
        yield self.activity
        campaign = self._campaign
        if campaign is None or type(campaign.tuners[0]) is not TUNERS[tuner]:
            runner = Runner(threads=self.threads, **TIMING)
            campaign = Campaign([self.task], tuner, Builder(), runner)
            campaign.tuners[0].load_history(self.trials)
            self._campaign = campaign
        with self.context, campaign.builder, campaign.runner, listening_to_progress(self._note):
            campaign.search(trials, batch=_BATCH)
            campaign.confirm()

    def _note(self, activity: str) -> None:
        self.activity = activity
