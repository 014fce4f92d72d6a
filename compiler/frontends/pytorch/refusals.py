"""What is refused before any node is converted, so that one error can list every place."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import torch

from tensorglass.compiler.diagnostics.errors import Diagnostic, DiagnosticError
from tensorglass.compiler.diagnostics.span import Span
from tensorglass.compiler.frontends.pytorch.registry import (
    find_converter,
    involves_complex,
    name_of,
)

MOST_PLACES_LISTED = 5  # for each operator

_KEEPS_STATISTICS = ("running_mean", "running_var")


def arguments_by_name(node: torch.fx.Node) -> dict[str, Any]:
    """Every argument of an ATen operator, in the order of its schema."""
    formals = node.target._schema.arguments
    given = dict(zip((formal.name for formal in formals), node.args, strict=False))
    given.update(node.kwargs)
    return {formal.name: given.get(formal.name, formal.default_value) for formal in formals}


def _drops(name: str, arguments: Mapping[str, Any]) -> bool:
    if "dropout" in name:
        return arguments.get("train") is not False and arguments.get("p") != 0
    if "num_layers" in arguments:  # a recurrent layer drops between its layers
        return all(map(arguments.get, ("train", "dropout"))) and arguments["num_layers"] > 1
    return bool(arguments.get("dropout_p"))  # attention


def _training_layer(node: torch.fx.Node) -> str | None:
    """The kind of layer, if the node does what that does only in training."""
    if not isinstance(node.target, torch._ops.OpOverload):
        return None
    name, arguments = name_of(node.target), arguments_by_name(node)
    # Dropout of whole channels arrives as the random draw that it is made of.
    is_draw = name.startswith("bernoulli") and "dropout" in str(node.meta.get("torch_fn"))
    if is_draw or _drops(name, arguments):
        return "Dropout"
    measures = arguments.get("training") or arguments.get("use_input_stats") or "update" in name
    if measures and any(map(arguments.get, _KEEPS_STATISTICS)) and "no_update" not in name:
        return "Instance normalisation" if "instance" in name else "Batch normalisation"
    return None


def refuse_training(spans: Mapping[torch.fx.Node, Span]) -> None:
    layers = [(layer, span) for node, span in spans.items() if (layer := _training_layer(node))]
    if layers:
        kind, span = layers[0]
        others = f", and so are {len(layers) - 1} more layer(s)" if layers[1:] else ""
        raise DiagnosticError(
            f"{kind} is in training mode{others}. Tensorglass compiles for inference only.",
            span,
            "Call model.eval() first.",
        )


def refuse_unsupported(spans: Mapping[torch.fx.Node, Span], known: Iterable[Any]) -> None:
    """`known` are the operators that need no converter."""
    missing: defaultdict[str, list[Span]] = defaultdict(list)
    for node, span in spans.items():
        if node.target not in known and not find_converter(node):
            qualifier = " on complex numbers" if involves_complex(node) else ""
            missing[name_of(node.target) + qualifier].append(span)
    if not missing:
        return
    notes = []
    for name, places in sorted(missing.items()):
        notes += [Diagnostic("note", name, span) for span in places[:MOST_PLACES_LISTED]]
        if more := places[MOST_PLACES_LISTED:]:
            notes.append(Diagnostic("note", f"{name} is in {len(more)} more place(s)."))
    raise DiagnosticError(
        f"The model uses operators that are not supported: {', '.join(sorted(missing))}.",
        remedy="Compile the submodules that do without them, and leave the rest to PyTorch.",
        others=notes,
    )
