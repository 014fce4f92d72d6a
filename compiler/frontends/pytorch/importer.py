"""From a PyTorch model to a module: capture it, have PyTorch decompose it, and convert that."""

import warnings
from collections.abc import Mapping
from typing import Any

import torch
from torch.export.graph_signature import InputKind, OutputKind

from tensorglass.compiler.diagnostics.errors import DiagnosticError
from tensorglass.compiler.frontends.pytorch.capture import (
    Example,
    capture,
    not_captured,
    positional_names,
)
from tensorglass.compiler.frontends.pytorch.decompositions import (
    decompositions,
    has_long_recurrence,
)
from tensorglass.compiler.frontends.pytorch.graphs import import_graph
from tensorglass.compiler.frontends.pytorch.inputs import SizeNames
from tensorglass.compiler.frontends.pytorch.origins import Locator
from tensorglass.compiler.frontends.pytorch.tensors import Complex, held_by_model
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.ir.values import Constant
from tensorglass.runtime.core.garbage import without_collections


def from_torch(
    module: Any,
    example_args: Any = None,
    *,
    example_kwargs: Mapping[str, Any] | None = None,
    dynamic_shapes: Any = None,
) -> IRModule:
    """Import an `nn.Module` or an `ExportedProgram`, with a copy of its weights.

    "main" takes the tensors among the arguments, and returns those among the results, in order.
    `dynamic_shapes` is as for `torch.export.export`.
    """
    is_given = example_args is not None or example_kwargs is not None
    example = Example.of(example_args, example_kwargs) if is_given else None
    return import_model(module, example, dynamic_shapes)[0]


@without_collections()
def import_model(
    model: Any, example: Example | None, dynamic_shapes: Any, allows_loops: bool = True
) -> tuple[IRModule, Any]:
    """The module, and the `ExportedProgram` whose graph it is."""
    captured = capture(model, example, dynamic_shapes)
    table = decompositions(with_loops=allows_loops and has_long_recurrence(captured.graph))
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore", FutureWarning)  # PyTorch warns itself of its own calls
        try:
            program = captured.run_decompositions(table)
        except Exception as error:
            raise not_captured(model, error) from error
    title = type(model).__name__
    names = _size_names(positional_names(model), dynamic_shapes)
    graph, ranges = program.graph_module, program.range_constraints
    module = import_graph(graph, title, _weights_of(program), names, ranges)
    _refuse_mutation(program, title)
    return module, program


def _weights_of(program: Any) -> dict[str, Constant | Complex | None]:
    """By the input that stands for each. An unused one is None."""
    # Buffers that are not persistent are among the constants.
    tensors = {**program.state_dict, **program.constants}
    inputs = {node.name: node for node in program.graph.find_nodes(op="placeholder")}
    copies: dict[int, Constant | Complex] = {}
    weights = {}
    for spec in program.graph_signature.input_specs:
        if spec.kind is InputKind.USER_INPUT:
            continue
        if not isinstance(tensor := tensors.get(spec.target), torch.Tensor):
            cause = f"The model holds {spec.target or spec.kind.name.lower()}, which is no tensor."
            raise DiagnosticError(cause, remedy="Compile the submodules that do without it.")
        if inputs[spec.arg.name].users and id(tensor) not in copies:  # tied weights stay one
            copies[id(tensor)] = held_by_model(spec.target, tensor)
        weights[spec.arg.name] = copies.get(id(tensor))
    return weights


def _size_names(parameters: list[str], dynamic_shapes: Any) -> SizeNames:
    """The names of the `torch.export.Dim`s of the arguments that are tensors."""
    if isinstance(dynamic_shapes, tuple | list):
        dynamic_shapes = dict(zip(parameters, dynamic_shapes, strict=False))
    names = {}
    for argument, axes in dynamic_shapes.items() if isinstance(dynamic_shapes, dict) else ():
        by_axis = dict(enumerate(axes)) if isinstance(axes, tuple | list) else axes
        for axis, dim in by_axis.items() if isinstance(by_axis, dict) else ():
            if hasattr(dim, "__name__"):
                names[argument, axis] = dim.__name__
    return names


def _refuse_mutation(program: Any, title: str) -> None:
    [output] = program.graph.find_nodes(op="output")
    for spec, node in zip(program.graph_signature.output_specs, output.args[0], strict=True):
        if spec.kind is not OutputKind.USER_OUTPUT:
            what = spec.kind.name.removesuffix("_MUTATION").removeprefix("USER_").lower()
            raise DiagnosticError(
                f'The model changes its {what} "{spec.target}" in place, which is not supported.',
                Locator(title).span_of(node, node.name),
                "Compute a new tensor and return it, as in x = x + 1 for x += 1.",
            )
