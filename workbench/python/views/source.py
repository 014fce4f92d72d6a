"""The user's source lines, or the nodes of an imported model."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice, pairwise

from tensorglass.compiler.diagnostics.span import Span
from tensorglass.compiler.ir.graph import Binding
from tensorglass.workbench.session.lifetimes import function_origins, lifetimes
from tensorglass.workbench.session.session import Session
from tensorglass.workbench.session.state import State
from tensorglass.workbench.views.registry import JSON, Question, View
from tensorglass.workbench.views.static import excerpt, shortened

_WIDTH = 2000  # characters of a line
_OPERATORS_WIDTH = 40


def _static(session: Session, state: State) -> str:
    functions = session.trace(state["branch"]).source.functions.values()
    spans = (span for function in functions for span in function_origins(function))
    first = sorted(islice(spans, 100), key=lambda span: (span.source, span.line))
    return excerpt(dict.fromkeys(span.text or span.label for span in first))


def _offline(session: Session) -> Iterator[Question]:
    return (("rows", {"branch": branch}) for branch in range(len(session.branches)))


def _first(session: Session, state: State) -> list[Question]:
    return [("rows", {"branch": state["branch"]})]


VIEW = View(name="source", title="Source", static=_static, offline=_offline, first=_first)


@VIEW.answers
def rows(session: Session, branch: int) -> JSON:
    """For each file or cell, a heading and then each line or node that the IR has come from."""
    spans = list(lifetimes(session, branch))
    lines = _lines(spans)
    files: dict[str, list[Span]] = {name: [] for name in lines}
    for span in spans:
        files.setdefault(span.source, []).append(span)
    details = _node_details(session)
    found: list[JSON] = []
    for name in dict.fromkeys(each.source for span in spans for each in (*span.callers, span)):
        whole = [span for span in files[name] if not span.line and not span.node]
        found.append(_row(session, "file", name, whole))
        for span in files[name]:
            if span.node and not span.line:
                found.append(_row(session, "node", span.node, [span], details.get(span, "")))
        for (number, text), on_line in sorted(lines.get(name, {}).items()):
            row = _row(session, "line", text, on_line)
            found.append(row | {"number": number, "parts": _parts(session, on_line)})
    return found


def _lines(spans: list[Span]) -> dict[str, dict[tuple[int, str], list[Span]]]:
    """The spans of each line of each file. A cell may have been edited, so the text counts too.

    A PyTorch node belongs to every line on its way from the outermost `forward`, and each of those
    functions is shown whole.
    """
    files = defaultdict[str, dict[tuple[int, str], list[Span]]](dict)
    for span in spans:
        for place in (*span.callers, span) if span.line else ():
            lines = files[place.source]
            if (place.line, place.text) not in lines:
                lines.update({line: [] for line in place.function if line not in lines})
            lines.setdefault((place.line, place.text), []).append(span)
    return files


def _row(session: Session, kind: str, text: str, spans: list[Span], detail: str = "") -> JSON:
    origins = session.origins.ids(spans)
    return {"kind": kind, "text": shortened(text, _WIDTH), "detail": detail, "origins": origins}


def _parts(session: Session, spans: list[Span]) -> JSON:
    """Cut a line that has several calls, so that each character leads to the innermost one."""
    if len(spans) <= 1 or spans[0].node or len(spans[0].text) > _WIDTH:
        return None
    text = spans[0].text
    cuts = sorted({0, len(text), *(at for span in spans for at in (span.column, span.end_column))})
    parts = []
    for start, stop in pairwise(cuts):
        around = [span for span in spans if span.column <= start and stop <= span.end_column]
        around.sort(key=lambda span: span.end_column - span.column)
        parts.append([text[start:stop], session.origins.ids(around[:1])])
    return parts


def _node_details(session: Session) -> dict[Span, str]:
    """What each imported node became: its operators, and the type of the last one's result."""
    made = defaultdict[Span, list[Binding]](list)
    for graph in session.trace(0).source.graphs:
        for binding in graph.bindings:
            for span in binding.origins:
                made[span].append(binding)
    details = {}
    for span, bindings in made.items():
        operators = ", ".join(dict.fromkeys(each.op.name for each in bindings))
        types = ", ".join(str(result.type) for result in bindings[-1].results)
        details[span] = f"{shortened(operators, _OPERATORS_WIDTH)} {types}"
    return details
