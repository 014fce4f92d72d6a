"""From the calls of a profile back to the program: each call's binding, and so its origins."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tensorglass.compiler.diagnostics.span import Origins, Span, merge_origins
from tensorglass.compiler.driver.tracing import Trace
from tensorglass.runtime.executable import Call
from tensorglass.workbench.session.session import Session
from tensorglass.workbench.views.charts.marks import Subject


@dataclass(frozen=True)
class Site:
    origins: Origins
    function: str = ""
    value: str = ""  # the first result of the binding; empty for a builtin


def sites_of(session: Session, branch: int) -> dict[str, Site]:
    """By a row's `site`."""
    return session.remember(("sites", branch), lambda: _sites(session.trace(branch)))


def selecting(session: Session, branch: int, names: Sequence[str], subject: Subject) -> Subject:
    """The subject, with the origins and the node keys of some sites."""
    sites = [sites_of(session, branch)[name] for name in dict.fromkeys(names)]
    origins = merge_origins(site.origins for site in sites)
    nodes = tuple(f"{site.function}/{site.value}" for site in sites if site.value)
    return replace(subject, origins=origins, nodes=nodes)


def _sites(trace: Trace) -> dict[str, Site]:
    """The bytecode keeps only labels. Calls with equal ones are in the order of their bindings."""
    bindings = defaultdict[tuple[str, ...], list[Site]](list)
    spans = defaultdict[str, dict[Span, None]](dict)
    for graph in reversed(trace.steps[-1].after.graphs):
        for binding in reversed(graph.bindings):
            key = (binding.op.name, *(span.label for span in binding.origins))
            bindings[key].append(Site(binding.origins, graph.name, binding.results[0].name))
            for span in binding.origins:
                spans[span.label][span] = None
    sites = {}
    for function in trace.executable.functions:
        for position, call in enumerate(function.instructions):
            if isinstance(call, Call):
                own = bindings.get((call.function, *call.origins))
                labelled = (span for label in call.origins for span in spans[label])
                sites[f"{function.name}:{position}"] = own.pop() if own else Site(tuple(labelled))
    return sites
