"""What a front end starts from. With enough answers in it, it needs no kernel at all."""

from collections.abc import Iterable

from tensorglass.workbench.session.labels import option_labels
from tensorglass.workbench.session.session import Session
from tensorglass.workbench.views.assets import read_asset
from tensorglass.workbench.views.registry import JSON, Question, View, all_views


def opening(session: Session, painted: Iterable[View] = ()) -> dict[str, JSON]:
    """The state, with the code and the first answers of the views that must paint at once."""
    assets, answers = {}, []
    for view in painted:
        assets[f"views/{view.name}.js"] = read_asset(f"views/{view.name}.js")
        answers += answered(session, view, view.first(session, session.state) if view.first else ())
    return {
        "session": session.id,
        "state": session.state,
        "branches": branch_summaries(session),
        "views": [
            {"name": view.name, "title": view.title, "needsKernel": view.offline is None}
            for view in all_views()
        ],
        "assets": assets,
        "answers": answers,
    }


def answered(session: Session, view: View, questions: Iterable[Question]) -> list[JSON]:
    """Entries for an opening's "answers"."""
    return [
        [view.name, request, params, view.ask(session, request, params)]
        for request, params in questions
    ]


def branch_summaries(session: Session) -> list[JSON]:
    return [_summary(session, branch) for branch in range(len(session.branches))]


def _summary(session: Session, branch: int) -> JSON:
    trace = session.branches[branch]
    failure = trace.failure and {
        "name": trace.failure.name,
        "message": f"{type(trace.failure.error).__name__}: {trace.failure.error}",
    }
    return {
        "label": session.label(branch),
        "parent": session.branches.index(trace.parent)
        if trace.parent in session.branches
        else None,
        "options": option_labels(trace),
        "steps": [step.name for step in trace.steps],
        "isRunning": trace.is_running,
        "failure": failure,
    }
