"""Profile: measure a branch, and follow a slow kernel to its cause.

plots      the charts by name; rankings, roofline, over_time and latencies make them
figures    a chart with matplotlib
pages      charts and tables for the front end, which links turns into selections
overlay    time on the graph and in the margin of the IR

Measurements run on another thread. The front end asks for `progress` until they end.
"""

import math
from collections.abc import Iterator
from html import escape

from tensorglass.runtime.core.errors import BadValueError, Error
from tensorglass.runtime.profiling.losses import Losses
from tensorglass.runtime.profiling.tables import duration
from tensorglass.runtime.vm.options import thread_count
from tensorglass.workbench.session.edits import lineage
from tensorglass.workbench.session.profiling.desk import THREADS, desk_of
from tensorglass.workbench.session.profiling.sizes import main_function, symbolic_axes
from tensorglass.workbench.session.session import Session
from tensorglass.workbench.session.state import State
from tensorglass.workbench.views.profile import latencies, overlay, rankings
from tensorglass.workbench.views.profile.pages import Page
from tensorglass.workbench.views.registry import JSON, Question, View

PAGES = {
    "overview": "Overview",
    "losses": "Lost time",
    "table": "Table",
    "timeline": "Timeline",
    "memory": "Memory",
    "flame": "Modules",
    "latency": "Latency",
    "passes": "Passes",
    "sweep": "Sweep",
    "values": "Values",
    "compare": "Compare",
}
_FORMS = {"csv": "to_csv", "json": "to_json", "trace": "to_chrome_trace"}
_SECONDS = 2.0
_STATIC_LOSSES = 10


def _static(session: Session, state: State) -> str:
    profile = desk_of(session).profiles.get(state["branch"])
    if profile is None:
        return "<p>This compilation has not been profiled.</p>"
    figures = "".join(f"<div>{k}: {escape(text)}</div>" for k, text in profile.summary().items())
    return figures + Losses(profile.losses().ranked[:_STATIC_LOSSES]).as_table().html()


def _offline(session: Session) -> Iterator[Question]:
    desk = desk_of(session)
    for branch, trace in enumerate(session.branches):
        yield from (("page", {"branch": branch, "name": name}) for name in PAGES)
        for other in range(len(session.branches)):
            yield "page", {"branch": branch, "name": "compare", "other": other}
        if branch in desk.profiles:
            yield from (("export", {"branch": branch, "form": form}) for form in _FORMS)
        if session.measurements:
            yield from (("margin", {"branch": branch, "step": n}) for n in range(len(trace.steps)))


def _first(session: Session, state: State) -> list[Question]:
    return [("page", {"branch": state["branch"], "name": "overview"})]


VIEW = View(
    name="profile",
    title="Profile",
    static=_static,
    offline=_offline,
    first=_first,
    urgent=frozenset({"progress", "stop"}),
)


@VIEW.answers
def page(session: Session, branch: int, name: str, other: int | None = None) -> JSON:
    """A branch with no profile shows that of its nearest ancestor, marked as stale."""
    desk = desk_of(session)
    ancestors = [session.branches.index(each) for each in lineage(session.trace(branch))]
    measured = next((each for each in reversed(ancestors) if each in desk.profiles), branch)
    is_of_profile = name not in ("sweep", "values", "compare")
    profile, problem = desk.profiles.get(measured), ""
    summary = profile.summary() if profile and is_of_profile else {}
    drawn = Page(session, measured if is_of_profile else branch)
    try:
        if is_of_profile and profile:
            drawn.add_plot(profile, name)
        elif name == "sweep" and branch in desk.sweeps:
            drawn.add_chart(latencies.sweep(desk.sweeps[branch]))
        elif name == "values" and branch in desk.values:
            drawn.add_values(list(desk.values[branch]))
        elif name == "compare" and other is not None and (other, branch) in desk.comparisons:
            comparison = desk.comparisons[other, branch]
            drawn.profile = comparison.after
            drawn.add_chart(rankings.changes(comparison, top=40))
            summary = {"Before": session.label(other), "After": session.label(branch)}
            summary |= comparison.summary()
    except Error as error:
        problem = error.cause
    is_stale = measured != branch
    if summary and desk.inputs is None:
        summary["Inputs"] = "made up, with symbolic sizes as small as they may be"
    return {
        "pages": PAGES,
        "blocks": drawn.blocks,
        "subjects": drawn.subjects,
        "summary": list(summary.items()),
        "stale": session.label(measured) if is_stale and is_of_profile else None,
        "problem": problem,
        "failure": desk.task.problem if desk.task else "",
        "hasProfile": branch in desk.profiles,
        "isRunning": desk.is_running,
        "threads": [desk.threads, max(desk.threads, thread_count(None))],
        "variables": [THREADS, *_symbols(session, branch)],
    }


def _symbols(session: Session, branch: int) -> list[str]:
    trace = session.trace(branch)
    if not trace.has_code or "main" not in trace.source:
        return []
    return list(
        dict.fromkeys(name for name, _, _ in symbolic_axes(main_function(trace.executable)))
    )


@VIEW.answers
def margin(session: Session, branch: int, step: int) -> JSON:
    """Each key's time, and its share of the run."""
    if (profile := desk_of(session).profiles.get(branch)) is None:
        return {}
    times, total_us = overlay.margin(session, branch, step), profile.total_us or 1
    return {key: [duration(us), round(us / total_us, 4)] for key, us in times.items()}


@VIEW.performs
def export(session: Session, branch: int, form: str) -> JSON:
    if (profile := desk_of(session).profiles.get(branch)) is None:
        raise BadValueError("This branch has no profile.", remedy="Press Profile.")
    return getattr(profile, _FORMS[form])()


@VIEW.performs
def start(
    session: Session, branch: int, task: str, threads: int, other: int = 0, varied: str = THREADS
) -> JSON:
    desk = desk_of(session)
    desk.threads = thread_count(threads)
    title, work = {
        "profile": ("Profiling", desk.profiling(branch, _SECONDS)),
        "live": ("Live", desk.profiling(branch, math.inf)),
        "sweep": ("Sweeping", desk.sweeping(branch, varied, _SECONDS)),
        "values": ("Checking values", desk.checking_values(branch)),
        "compare": ("Comparing", desk.comparing(other, branch, _SECONDS)),
    }[task]
    desk.start(title, work)
    return None


@VIEW.performs
def progress(session: Session, branch: int, name: str, other: int | None = None) -> JSON:
    """How the measurement is going, with the page as it is now."""
    desk = desk_of(session)
    activity = f"{desk.task.title}: {desk.task.activity}" if desk.task else ""
    return page(session, branch, name, other) | {"activity": activity}


@VIEW.performs
def stop(session: Session) -> JSON:
    """What was measured so far stays."""
    if task := desk_of(session).task:
        task.stop(patience=0)
    return None


@VIEW.performs
def announce_end(session: Session) -> JSON:
    """Have the other views draw what was measured."""
    desk_of(session).announce_end()
    return None
