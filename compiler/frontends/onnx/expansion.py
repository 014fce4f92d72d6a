"""Refuses a model that would grow too large, before any of it is imported.

Functions are imported in the place of their calls, so thirty that each call the next one twice
make a billion nodes. Counting them visits each function only once.
"""

from collections.abc import Sequence
from typing import NamedTuple

from onnx import NodeProto

from tensorglass.compiler.diagnostics.errors import DiagnosticError, located_at
from tensorglass.compiler.diagnostics.span import Span
from tensorglass.compiler.frontends.onnx.functions import Functions
from tensorglass.runtime.core.resources import BYTES_PER_OPERATOR, require_room

MOST_NODES = 250_000
DEEPEST_CALLS = 50
# A body is imported again if a state changes its size, so each level may double the work.
DEEPEST_LOOPS = 8


class _Expansion(NamedTuple):
    nodes: int = 0
    calls: int = 0  # how deep they nest
    loops: int = 0  # likewise

    def beside(self, other: "_Expansion") -> "_Expansion":
        calls, loops = max(self.calls, other.calls), max(self.loops, other.loops)
        return _Expansion(self.nodes + other.nodes, calls, loops)


def require_bounded(
    nodes: Sequence[NodeProto], spans: Sequence[Span], functions: Functions
) -> None:
    bodies: dict[tuple[str, str, str], _Expansion] = {}

    def of_all(inner: Sequence[NodeProto], depth: int) -> _Expansion:
        total = _Expansion()
        for node in inner:
            total = total.beside(of_node(node, depth))
        return total

    def of_node(node: NodeProto, depth: int) -> _Expansion:
        """`depth` counts the calls around it."""
        if function := functions.local(node):
            if (key := (function.domain, function.name, function.overload)) not in bodies:
                _require_few_calls(depth + 1, node)
                bodies[key] = of_all(function.node, depth + 1)
            count, calls, loops = bodies[key]
            _require_few_calls(depth + 1 + calls, node)
            return _Expansion(1 + count, 1 + calls, loops)
        inside = [each for a in node.attribute if a.HasField("g") for each in a.g.node]
        count, calls, loops = of_all(inside, depth)
        return _Expansion(1 + count, calls, loops + (node.op_type in ("Loop", "Scan")))

    total = _Expansion()
    for node, span in zip(nodes, spans, strict=True):
        with located_at((span,)):
            total = total.beside(of_node(node, depth=0))
        if total.nodes > MOST_NODES:
            cause = f"With its functions written out, the model has over {MOST_NODES:,} nodes."
            raise DiagnosticError(cause, span, "Cut it up with onnx.utils.extract_model.")
        if total.loops > DEEPEST_LOOPS:
            cause = f"Loops are nested more than {DEEPEST_LOOPS} deep."
            raise DiagnosticError(cause, span, "Export the model with fewer levels of them.")
    require_room(total.nodes * BYTES_PER_OPERATOR, f"import {total.nodes:,} nodes")


def _require_few_calls(depth: int, call: NodeProto) -> None:
    if depth > DEEPEST_CALLS:
        cause = f"{call.op_type} calls itself, or functions are nested over {DEEPEST_CALLS} deep."
        raise DiagnosticError(cause, remedy="Export the model with fewer levels of functions.")
