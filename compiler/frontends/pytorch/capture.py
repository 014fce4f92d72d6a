"""Capturing a model with `torch.export`."""

import inspect
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.utils import _pytree as pytree

from tensorglass.compiler.diagnostics.errors import DiagnosticError
from tensorglass.runtime.core.errors import BadTypeError, BadValueError, Error

MOST_LINES_QUOTED = 12  # of an error of PyTorch's


@dataclass(frozen=True)
class Example:
    """The arguments of one call."""

    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = field(default_factory=dict)

    @staticmethod
    def of(args: Any, kwargs: Mapping[str, Any] | None = None) -> "Example":
        """A lone tensor is one argument, and a dict gives arguments by name."""
        if not isinstance(kwargs, Mapping | None):
            raise BadTypeError(f"example_kwargs is a {type(kwargs).__name__}, not a dict.")
        if isinstance(args, Mapping):
            return Example((), {**args, **(kwargs or {})})
        if not isinstance(args, torch.Tensor | tuple | list | None):
            raise BadTypeError(
                f"example_args is a {type(args).__name__}.",
                remedy="Pass a tuple of the tensors that you would call the model with.",
            )
        listed = (args,) if isinstance(args, torch.Tensor) else tuple(args or ())
        return Example(listed, dict(kwargs or {}))


def require_model(model: object) -> None:
    if isinstance(model, torch.jit.ScriptModule | torch.jit.ScriptFunction):
        raise BadTypeError(
            "TorchScript is not supported.",
            remedy="Pass the eager nn.Module that you gave to torch.jit.script or torch.jit.trace.",
        )
    if not isinstance(model, torch.nn.Module | torch.export.ExportedProgram):
        raise BadTypeError(
            f"Expected an nn.Module or an ExportedProgram, but got a {type(model).__name__}.",
            remedy="Wrap a function in the `forward` of an nn.Module.",
        )


def capture(model: Any, example: Example | None, dynamic_shapes: Any) -> Any:
    """Return the model as an `ExportedProgram`."""
    require_model(model)
    if isinstance(model, torch.export.ExportedProgram):
        if dynamic_shapes is not None:
            remedy = "Pass dynamic_shapes to torch.export.export, or pass the nn.Module here."
            raise BadValueError("An ExportedProgram has its shapes already.", remedy=remedy)
        return model
    if example is None:
        remedy = "Pass example_args, a tuple of the tensors that you would call it with."
        raise BadTypeError("An nn.Module is captured by running it on an example.", remedy=remedy)
    # PyTorch would take one tensor that is passed twice for one input.
    args, kwargs = pytree.tree_map_only(torch.Tensor, _own_copy, (example.args, example.kwargs))
    try:
        with torch.no_grad(), warnings.catch_warnings():
            # PyTorch warns of what its own recurrent layers do.
            warnings.filterwarnings("ignore", "The tensor attribute.*_flat_weights")
            return torch.export.export(
                model, args, kwargs, dynamic_shapes=dynamic_shapes, strict=False
            )
    except Error:
        raise
    except Exception as error:
        raise not_captured(model, error) from error


def _own_copy(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().clone(memory_format=torch.contiguous_format)


def not_captured(model: Any, error: Exception) -> DiagnosticError:
    quoted = "\n    ".join(str(error).strip().splitlines()[:MOST_LINES_QUOTED])
    remedy = "Check the example, or compile the submodules that it can capture."
    if "Cache" in quoted:
        remedy = "Load a model of transformers with use_cache=False."
    elif "data-dependent" in quoted:
        remedy = "Write a branch on a tensor's value with torch.cond or torch.where."
    cause = f"torch.export cannot capture {type(model).__name__}:"
    return DiagnosticError(f"{cause}\n    {type(error).__name__}: {quoted}", remedy=remedy)


def positional_names(model: Any) -> list[str]:
    """The parameters that a call can fill by position, not counting *args."""
    if isinstance(model, torch.export.ExportedProgram):
        signature = model.module_call_graph[0].signature
        return list(getattr(signature, "forward_arg_names", None) or ())
    parameters = inspect.signature(model.forward).parameters.values()
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
