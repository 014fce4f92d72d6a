"""The user's source lines, or the nodes of an imported model."""

from tensorglass.workbench.session.session import Session
from tensorglass.workbench.views.registry import JSON, View

VIEW = View(name="source", title="Source", static=lambda session, state: "")


@VIEW.answers
def lines(session: Session) -> JSON:
    bindings = (each for graph in session.trace(0).source.graphs for each in graph.bindings)
    spans = dict.fromkeys(span for each in bindings for span in each.origins)
    return [[span.text or span.label, session.origins.ids([span])] for span in spans]
