"""Tuner: search for a faster schedule of one kernel, and apply the winner as a branch.

The search runs in the background. The front end asks for the `page` until it ends.
"""

from collections import Counter
from importlib.util import find_spec
from math import inf
from statistics import fmean

from tensorglass.compiler.codegen.llvm.debug_lines import read_assembly, read_ptx
from tensorglass.compiler.driver import build
from tensorglass.compiler.driver.tracing import Trace
from tensorglass.compiler.passes.loops.apply_records import ApplyRecords
from tensorglass.compiler.records.logs import as_lines
from tensorglass.compiler.records.record import SIMULATED, ErrorNo, Record
from tensorglass.compiler.tuning.campaign import TUNERS, require_choice, verdict_text
from tensorglass.compiler.tuning.checks import require_count
from tensorglass.runtime.core.errors import BadValueError, Error, OutOfRangeError
from tensorglass.runtime.core.wording import counted
from tensorglass.runtime.profiling.tables import duration
from tensorglass.workbench.session.profiling.desk import desk_of
from tensorglass.workbench.session.session import Session
from tensorglass.workbench.session.state import State
from tensorglass.workbench.session.tuning import Search, search_of, tasks_by_kernel
from tensorglass.workbench.views.charts.blocks import Blocks
from tensorglass.workbench.views.loops.choice import kernel_entries
from tensorglass.workbench.views.registry import JSON, View
from tensorglass.workbench.views.tuner.pages import PAGES

_UNBUILT = (ErrorNo.COMPILE_HOST, ErrorNo.BUILD_TIMEOUT, ErrorNo.UNKNOWN_ERROR)
_TUNER_TITLES = {"xgb": "XGBoost", "genetic": "Genetic", "random": "Random", "grid": "Grid"}


def _static(session: Session, state: State) -> str:
    return "<p>Run this cell to tune the kernels.</p>"


VIEW = View(name="tuner", title="Tuner", static=_static, urgent=frozenset({"page", "stop"}))


@VIEW.performs
def kernels(session: Session, branch: int) -> JSON:
    """Those that have knobs, the most work first."""
    tasks = tasks_by_kernel(session, branch)
    names = sorted(tasks, key=lambda name: -tasks[name].flops * tasks[name].weight)
    listed = {kernel.name: kernel for kernel in session.trace(branch).unscheduled.kernels}
    return kernel_entries(session, branch, [listed[name] for name in names])


@VIEW.performs
def tuners(session: Session) -> JSON:
    """Those that can run here, the best first."""
    return [each for each in _TUNER_TITLES.items() if each[0] != "xgb" or find_spec("xgboost")]


@VIEW.performs
def page(session: Session, branch: int, kernel: str, name: str) -> JSON:
    search, drawn = search_of(session, branch, kernel), Blocks(session)
    is_running = search.is_running  # first, lest a search that ends now lose its last trials
    trials, verdict = search.trials, search.verdict
    if trials:
        PAGES[name][1](drawn, trials)
    return {
        "pages": {key: title for key, (title, _) in PAGES.items()},
        "blocks": drawn.blocks,
        "subjects": drawn.subjects,
        "summary": list((_summary(search) | _profiled(session, branch, kernel)).items()),
        "trials": len(trials),
        "isRunning": is_running,
        "activity": search.activity.removeprefix("task 1/1 ").rpartition("] ")[2],
        "failure": search.background.problem if search.background else "",
        "isConfirmed": verdict is not None,
        "hasWinner": verdict is not None and _would_change(session.trace(branch), verdict),
    }


def _would_change(trace: Trace, verdict: Record) -> bool:
    """Not if the default schedule won, or if this branch has the winner already."""
    if verdict.cost == verdict.default_cost:
        return False
    # Of several records for one kernel, the first in the plan schedules it.
    appliers = (each for each, _ in trace.plan if isinstance(each, ApplyRecords))
    in_use = next(filter(None, (each.records.get(verdict.key) for each in appliers)), None)
    return in_use is None or in_use.knobs != verdict.knobs


def _summary(search: Search) -> dict[str, str]:
    task, trials, verdict = search.task, search.trials, search.verdict
    summary = {"Trials": f"{len(trials):,} of {task.space.size:,} configs"}
    summary["On"] = f"{task.key[0]}, {counted(search.threads, 'thread')}"
    if task.sizes:
        summary["Sizes"] = ", ".join(f"{var.name} = {size}" for var, size in task.sizes.items())
    if failures := Counter(each.result.error_no.name for each in trials if each.cost == inf):
        summary["Failed"] = ", ".join(f"{n} {name}" for name, n in failures.most_common())
    if verdict and verdict.default_cost:
        times = (
            f"default {duration(1e6 * verdict.default_cost)}, best {duration(1e6 * verdict.cost)}"
        )
        summary["Measured again, in turns"] = f"{times}: {verdict_text(verdict)}"
    elif (best := min((each.cost for each in trials), default=inf)) < inf:
        summary["Best trial"] = f"{duration(1e6 * best)}, not yet measured again"
    return summary | ({"Simulated": SIMULATED} if trials and trials[0].is_simulated else {})


def _profiled(session: Session, branch: int, kernel: str) -> dict[str, str]:
    """A trial runs alone. In the model, other kernels have had the caches just before."""
    profile = desk_of(session).profiles.get(branch)
    times = [row.duration_us for row in profile.rows if row.name == kernel] if profile else []
    if profile is None or not times:
        return {}
    threads = counted(profile.threads, "thread")
    return {"In the profile": f"{duration(fmean(times))} a call, on {threads}"}


@VIEW.performs
def start(session: Session, branch: int, kernel: str, tuner: str, trials: int) -> JSON:
    require_choice("The tuner", tuner, list(TUNERS))
    require_count("The number of trials", trials, lowest=0)
    search_of(session, branch, kernel).start(tuner, trials)
    return None


@VIEW.performs
def stop(session: Session, branch: int, kernel: str) -> JSON:
    """What was measured so far stays."""
    search_of(session, branch, kernel).stop()
    return None


@VIEW.performs
def code(session: Session, branch: int, kernel: str, trial: int) -> JSON:
    """A trial's schedule and its assembly. What failed to build in a worker is not built here."""
    search = search_of(session, branch, kernel)
    if not 1 <= trial <= len(search.trials):
        raise OutOfRangeError(f"There is no trial {trial}.")
    record = search.trials[trial - 1]
    if record.result.error_no in _UNBUILT:
        return {"schedule": record.result.message, "assembly": ""}
    try:
        schedule = search.task.instantiate(record.knobs)[0]
    except Error as error:
        return {"schedule": error.cause, "assembly": ""}
    if record.result.error_no:
        return {"schedule": str(schedule), "assembly": record.result.message}
    with search.context:
        executable = build.compile(schedule.kernel, search.task.targets)
    if search.task.target.kind == "cuda":
        lines = read_ptx(executable.source("ptx"))
    else:
        lines = read_assembly(executable.source("asm"))
    return {"schedule": str(schedule), "assembly": "\n".join(line.text for line in lines)}


@VIEW.performs
def apply(session: Session, branch: int, kernel: str) -> JSON:
    if (verdict := search_of(session, branch, kernel).verdict) is None:
        raise BadValueError("The best trial has not been measured again.", remedy="Press Confirm.")
    session.update(branch=session.add_branch(session.trace(branch).applying([verdict])))
    return None


@VIEW.performs
def log(session: Session, branch: int, kernel: str) -> JSON:
    search = search_of(session, branch, kernel)
    return as_lines([*search.trials, *filter(None, [search.verdict])])
