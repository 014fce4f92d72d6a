"""Why: every decision and remark of a branch's passes, with its reason and its place."""

from collections import defaultdict
from collections.abc import Iterator
from html import escape

from tensorglass.compiler.diagnostics.report import Remark
from tensorglass.compiler.ir.graph import FunctionRef
from tensorglass.compiler.passes.fusion.fuse_ops import UNFUSED
from tensorglass.compiler.passes.infrastructure.records import PassRecord
from tensorglass.workbench.session.session import Session
from tensorglass.workbench.session.state import State
from tensorglass.workbench.views.registry import JSON, Question, View

BATCH = 1000  # rows in one answer
STATIC_ROWS = 60
PLACES_NAMED = 5

_OUTCOMES = {True: "taken", False: "refused", None: "note"}


def static(session: Session, state: State) -> str:
    found = _rows(session, state["branch"])
    if not found:
        return '<p class="tg-empty">No pass has left a decision or a remark.</p>'
    lines = ["<tr><th>Outcome</th><th>Topic</th><th>Subject</th><th>Reason</th><th>Place</th></tr>"]
    for row in found[:STATIC_ROWS]:
        cells = [row["outcome"], row["topic"], row["subject"], row["reason"], *row["places"][:1]]
        lines.append(f"<tr>{''.join(f'<td>{escape(cell)}</td>' for cell in cells)}</tr>")
    if len(found) > STATIC_ROWS:
        lines.append(f'<tr><td colspan="5">and {len(found) - STATIC_ROWS:,} more</td></tr>')
    return f'<table class="tg-table">{"".join(lines)}</table>'


def offline(session: Session) -> Iterator[Question]:
    for branch in range(len(session.branches)):
        for start in range(0, len(_rows(session, branch)) or 1, BATCH):
            yield "rows", {"branch": branch, "start": start}


VIEW = View(name="decisions", title="Why", static=static, offline=offline)


@VIEW.answers
def rows(session: Session, branch: int, start: int) -> JSON:
    found = _rows(session, branch)
    return {"total": len(found), "rows": found[start : start + BATCH]}


def _rows(session: Session, branch: int) -> list[JSON]:
    trace = session.trace(branch)
    steps, forbidden = trace.steps, set(trace.context.config[UNFUSED])

    def compute() -> list[JSON]:
        found = []
        for step in filter(lambda step: step.remarks, steps):
            nodes = _node_keys(step)
            for remark in step.remarks:
                row = _row(session, step, remark)
                row["node"] = " ".join(nodes.get((remark.topic == "fusion", remark.subject), ()))
                row["override"] = _override(remark, forbidden)
                found.append(row)
        return found

    return session.remember(("decisions", branch, len(steps)), compute)


def _row(session: Session, step: PassRecord, remark: Remark) -> JSON:
    places = [span.label for span in remark.origins]
    return {
        "pass": step.name,
        "topic": remark.topic or "other",
        "outcome": _OUTCOMES[remark.is_taken],
        "subject": remark.subject,
        "reason": str(remark.message),
        "places": places[:PLACES_NAMED],
        "origins": session.origins.ids(remark.origins),
    }


def _override(remark: Remark, forbidden: set[str]) -> str | None:
    """The what-if request that reverses a decision. The compiler's own refusals are final."""
    if remark.topic != "fusion":
        return None
    return "forbid" if remark.is_taken else "allow" if remark.subject in forbidden else None


def _node_keys(step: PassRecord) -> dict[tuple[bool, str], list[str]]:
    """For (True, a value's name), its binding. For (False, a kernel's name), the calls of it."""
    keys = defaultdict(list)
    for graph in step.before.graphs:
        for value, binding in () if graph.is_fused else graph.producers().items():
            key = f"{graph.name}/{value.name}"
            keys[True, value.name].append(key)
            if isinstance(binding.op, FunctionRef):
                keys[False, binding.op.name].append(key)
    return keys
