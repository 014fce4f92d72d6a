"""`compile_torch`: capture a model, import it, build it and wrap it."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from tensorglass.compiler.frontends.pytorch.capture import Example, positional_names, require_model
from tensorglass.compiler.frontends.pytorch.importer import import_model
from tensorglass.compiler.frontends.pytorch.tensors import dtype_of
from tensorglass.compiler.ir.module import IRModule, main_of
from tensorglass.compiler.pytorch.assets import GRAPHS, PARAMETERS
from tensorglass.compiler.pytorch.building import build_for
from tensorglass.compiler.pytorch.devices import as_device, device_of, target_for
from tensorglass.compiler.pytorch.examples import examples_of
from tensorglass.compiler.pytorch.module import CompiledModule
from tensorglass.compiler.pytorch.options import MODULE_OPTIONS, read_options
from tensorglass.compiler.pytorch.signatures import call_signature, tensor_signature
from tensorglass.compiler.pytorch.stored_graphs import encode_graphs
from tensorglass.compiler.pytorch.tuning import Tuning
from tensorglass.runtime.core.devices import HOST
from tensorglass.runtime.core.errors import BadValueError


def compile_torch(module: Any, example_args: Any = None, **options: Any) -> CompiledModule:
    """Compile an `nn.Module` or an `ExportedProgram` for inference, with a copy of its weights.

    The options are example_kwargs, input_infos, default_dtype, dynamic_shapes, flavour, device,
    target, precision, layout, tuning_n_trials, tuner, early_stopping, tuning_log_file, export_dir
    and debug. docs/pytorch.md describes them.
    """
    options = read_options(options, MODULE_OPTIONS)
    tuning = Tuning(options)
    require_model(module)
    parameters = positional_names(module)
    examples = examples_of(example_args, options, parameters)
    inputs = _tensors_in(examples) if options["input_infos"] is None else []
    weights = [*module.parameters(), *module.buffers()]
    if options["device"] is not None:
        device = as_device(options["device"])
    else:
        device = device_of(inputs) or device_of(weights) or HOST.device
    target = target_for(device, options["target"])

    is_captured = isinstance(module, torch.export.ExportedProgram)
    captures: Sequence[Example | None] = [None] if is_captured or not examples else examples
    settings = options["dynamic_shapes"], options["flavour"] != "graph"
    imported = [import_model(module, each, *settings) for each in captures]
    modules = [graph for graph, _ in imported]
    for graph, example in zip(modules, examples, strict=False):
        tuning.note_inputs(graph, _tensors_in([example]))
    call, *others = (call_signature(program, parameters) for _, program in imported)
    if any(other != call for other in others):
        raise BadValueError(
            "The examples differ in more than their tensors, or so do their results.",
            remedy="Give each the same arguments, or compile them one by one.",
        )
    floats = [each for each in (*weights, *_tensors_in(examples)) if each.is_floating_point()]
    manifest = {
        "title": type(module).__name__,
        "flavour": _flavour(options["flavour"], modules),
        "dtype": dtype_of(floats[0]) if floats else "f32",
        **{name: options[name] for name in ("precision", "layout", "debug")},
        "call": call,
        "graphs": [tensor_signature(main_of(each)) for each in modules],
        "builds": [],
    }
    # Buffers that are made in inference mode could not be loaded into later.
    with torch.inference_mode(False):
        assets, traces = build_for(device, target, modules, manifest, tuning)
        assets[GRAPHS], assets[PARAMETERS] = map(torch.tensor, encode_graphs(modules))
    compiled = CompiledModule(assets, traces)
    for example in examples if is_captured else ():
        compiled.choose_build(example.args, example.kwargs)  # refuses one that does not suit
    if options["export_dir"] is not None:
        compiled.export(options["export_dir"])
    return compiled


def _tensors_in(examples: Sequence[Example]) -> list[torch.Tensor]:
    leaves = pytree.tree_leaves([(each.args, each.kwargs) for each in examples])
    return [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]


def _flavour(wanted: str, modules: Sequence[IRModule]) -> str:
    reason = next(filter(None, map(_why_no_graph, modules)), None)
    if wanted == "graph" and reason:
        cause = f'flavour="graph" needs fixed shapes and no control flow, but {reason}.'
        raise BadValueError(cause, remedy='Use flavour="vm", or leave the flavour out.')
    return wanted if wanted != "auto" else "vm" if reason else "graph"


def _why_no_graph(module: IRModule) -> str | None:
    if len(module.graphs) > 1:
        return "the model has a torch.cond"
    main = main_of(module)
    values = (*main.params, *main.producers())
    return next((f"{v.name} is {v.type}" for v in values if not v.type.is_static), None)
