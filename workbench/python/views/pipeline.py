"""The list of passes, their single rewrites, and what became of each origin."""

from collections.abc import Iterator
from html import escape

from tensorglass.compiler.driver.tracing import Trace
from tensorglass.compiler.ir.verifier import verify
from tensorglass.compiler.passes.infrastructure.sequential import Sequential
from tensorglass.runtime.core.errors import Error
from tensorglass.workbench.session.changes import is_changed, size_of
from tensorglass.workbench.session.labels import failure_message, option_labels
from tensorglass.workbench.session.lifetimes import lifetimes
from tensorglass.workbench.session.session import Session
from tensorglass.workbench.session.state import State
from tensorglass.workbench.views.registry import JSON, Question, View
from tensorglass.workbench.views.static import excerpt, shortened

_REWRITE_WIDTH = 400


def _static(session: Session, state: State) -> str:
    trace = session.trace(state["branch"])
    rows = [_table_row("th", ["Pass", "ms", "Size", "Rewrites"])]
    for record, step in zip(trace.steps, steps(session, state["branch"]), strict=False):
        size = f"{step['sizes'][1] - step['sizes'][0]:+,}" if step["isChanged"] else "="
        cells = [record.name, f"{record.seconds * 1000:,.1f}", size, str(step["rewrites"] or "")]
        rows.append(_table_row("td", cells))
    configuration = ", ".join([session.label(state["branch"]), *option_labels(trace)])
    html = f"<p>{escape(shortened(configuration))}</p><table>{''.join(rows)}</table>"
    if trace.failure:
        html += f"<p><b>{escape(trace.failure.name)} failed</b></p>"
        html += excerpt(failure_message(trace.failure).splitlines())
    return html


def _table_row(tag: str, cells: list[str]) -> str:
    name, *numbers = map(escape, cells)
    rest = "".join(f'<{tag} style="padding: 0 8px">{number}</{tag}>' for number in numbers)
    return f'<tr><{tag} style="padding: 0 8px; text-align: left">{name}</{tag}>{rest}</tr>'


def _offline(session: Session) -> Iterator[Question]:
    for branch, trace in enumerate(session.branches):
        for request in ("steps", "origins"):
            yield request, {"branch": branch}
        for step, record in enumerate(trace.steps):
            if record.rewrites or record.remarks:
                yield "notes", {"branch": branch, "step": step}


VIEW = View(
    name="pipeline",
    title="Pipeline",
    static=_static,
    offline=_offline,
    first=lambda session, state: [("steps", {"branch": state["branch"]})],
)


@VIEW.answers
def steps(session: Session, branch: int) -> JSON:
    trace = session.trace(branch)
    return [
        {
            "seconds": record.seconds,
            "sizes": [size_of(session, record.before), size_of(session, record.after)],
            "isChanged": is_changed(session, record.before, record.after),
            "isVerified": _was_verified(trace, step),
            "isEssential": trace.pass_at(step).info.is_essential,
            "isReused": step < trace.reused_steps,
            "rewrites": len(record.rewrites),
            "remarks": sum(not each.topic for each in record.remarks),
            "rules": list(dict.fromkeys(each.rule for each in record.rewrites)),
        }
        for step, record in enumerate(trace.steps)
    ]


def _was_verified(trace: Trace, step: int) -> bool:
    """The source is always verified, and so is whatever a pass of the user's own returns."""
    while step >= 0 and trace.steps[step].after is trace.steps[step].before:
        step -= 1
    if step < 0 or trace.context.config["verify_each"]:
        return True
    passes = [trace.pass_at(step)]
    for each in passes:
        passes += each.passes if isinstance(each, Sequential) else ()
    return any(each.info.name == trace.steps[step].name and not each.is_builtin for each in passes)


@VIEW.answers
def verdict(session: Session, branch: int, step: int) -> JSON:
    """Run the verifier on a step's result now. Returns its complaint, or None."""
    module = session.module(branch, step)

    def complaint() -> str | None:
        try:
            verify(module)
        except Error as error:
            return str(error)
        return None

    return session.remember(("verdict", id(module)), complaint)


@VIEW.answers
def notes(session: Session, branch: int, step: int) -> JSON:
    """A pass's rewrites, and those of its remarks that are not decisions."""
    record = session.trace(branch).steps[step]
    rewrites = [
        {
            "title": each.rule,
            "texts": [shortened(text, _REWRITE_WIDTH) for text in (each.before, each.after)],
            "origins": session.origins.ids(each.origins),
        }
        for each in record.rewrites
    ]
    remarks = [
        {"title": "remark", "texts": [each.message], "origins": session.origins.ids(each.origins)}
        for each in record.remarks
        if not each.topic
    ]
    return rewrites + remarks


@VIEW.answers
def origins(session: Session, branch: int) -> JSON:
    """By number: each origin's label, and the first and the last step whose result has it."""
    found = lifetimes(session, branch)
    return {
        str(id): [span.label, life.first, life.last]
        for id, (span, life) in zip(session.origins.ids(found), found.items(), strict=True)
    }
