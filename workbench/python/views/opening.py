"""What a front end starts from. With enough answers in it, it needs no kernel at all."""

import json
from collections.abc import Iterable

from tensorglass.workbench.session.labels import failure_message, option_labels
from tensorglass.workbench.session.session import Session
from tensorglass.workbench.views.assets import read_asset
from tensorglass.workbench.views.registry import JSON, Question, View, all_views

# A notebook saves what a widget starts from, so anything larger waits for the kernel.
_CARRIED_SIZE = 200_000


def opening(session: Session, painted: Iterable[View] = ()) -> dict[str, JSON]:
    """The state, with the code and the first answers of the views that must paint at once."""
    assets, answers = {}, []
    for view in painted:
        if len(code := read_asset(view.script)) <= _CARRIED_SIZE:
            assets[view.script] = code
        first = answered(session, view, view.first(session, session.state) if view.first else ())
        answers += [each for each in first if len(json.dumps(each)) <= _CARRIED_SIZE]
    return {
        "session": session.id,
        "state": session.state,
        "branches": branch_summaries(session),
        "views": list(map(_view_info, all_views())),
        "assets": assets,
        "answers": answers,
    }


def _view_info(view: View) -> JSON:
    return {
        "name": view.name,
        "title": view.title,
        "script": view.script,
        "needsKernel": view.offline is None,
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
    failure = trace.failure
    return {
        "label": session.label(branch),
        "parent": session.parent(branch),
        "options": option_labels(trace),
        "steps": [step.name for step in trace.steps],
        "isRunning": trace.is_running,
        "measurements": session.measurements,
        "failure": failure and {"name": failure.name, "message": failure_message(failure)},
    }
