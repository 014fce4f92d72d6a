"""`torch.compile(model, backend="tensorglass")`. PyTorch finds this by its entry point."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from operator import attrgetter
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx.passes.split_module import split_module
from torch.utils import _pytree as pytree

from tensorglass.compiler.diagnostics.errors import DiagnosticError
from tensorglass.compiler.driver import build
from tensorglass.compiler.frontends.pytorch.decompositions import decompositions
from tensorglass.compiler.frontends.pytorch.graphs import TRACED, import_graph
from tensorglass.compiler.frontends.pytorch.origins import dotted_path
from tensorglass.compiler.frontends.pytorch.tensors import TORCH_DTYPES, dtype_of
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.pytorch.devices import device_of, target_for
from tensorglass.compiler.pytorch.freezing import FreezingRunner
from tensorglass.compiler.pytorch.options import BACKEND_OPTIONS, context_for, read_options
from tensorglass.compiler.pytorch.runner import refuse_gradients
from tensorglass.runtime.core.devices import HOST, cuda
from tensorglass.runtime.core.errors import BadValueError
from tensorglass.runtime.executable import Executable

TITLE = "torch.compile"


def compile_graph(
    graph: torch.fx.GraphModule,
    example_inputs: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """PyTorch calls this with each graph that it captures, and then calls the result."""
    if mode is not None:
        remedy = f"Leave it out. The options are: {', '.join(BACKEND_OPTIONS)}."
        raise BadValueError(f"The backend tensorglass has no mode {mode!r}.", remedy=remedy)
    options = read_options(options or {}, BACKEND_OPTIONS)
    inputs = list(zip(graph.graph.find_nodes(op="placeholder"), example_inputs, strict=True))
    device = device_of(x for _, x in inputs if isinstance(x, torch.Tensor)) or HOST.device
    target = target_for(device, options["target"])

    def build_module(module: IRModule) -> Executable:
        with context_for(device, options["precision"], options["layout"]):
            return build.compile(module, target)

    # Only the host can tell cheaply that weights have not changed, so on a GPU they stay inputs.
    weight_names = {} if device.kind == cuda.name else _weight_names(inputs)
    prepare = partial(_prepare, build_module, weight_names)
    # Tracing turns the Python calls of the graph into ATen's operators, none of which mutates.
    trace = aot_autograd(
        fw_compiler=partial(_compile_operators, prepare),
        decompositions=decompositions(),
    )
    try:
        # PyTorch compiles again whenever one of these conditions changes.
        refuse_gradients((node.name, x) for node, x in inputs if _is_data(x))
        trainable = [node for node, x in inputs if getattr(x, "requires_grad", False)]
        holds_weights = bool(list(graph.parameters()))  # in PyTorch 2.4, they are no inputs yet
        with (
            _detached_inputs(graph, trainable),
            torch.no_grad() if holds_weights else nullcontext(),
        ):
            compiled: Callable[..., Any] = trace(graph, example_inputs)
            return compiled
    except (DiagnosticError, BadValueError) as error:
        if not options["fallback"]:
            raise
        warnings.warn(f"PyTorch runs this graph, since fallback=True. {error}", stacklevel=2)
        eager: Callable[..., Any] = graph.forward
        return eager


def _is_weight(value: Any) -> bool:
    """PyTorch marks the buffers of modules."""
    return isinstance(value, torch.nn.Parameter) or hasattr(value, "_dynamo_static_input_type")


def _is_data(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and not _is_weight(value)


def _weight_names(inputs: Sequence[tuple[torch.fx.Node, Any]]) -> dict[int, str]:
    """By the identity of each tensor, since tracing may reorder or merge the inputs."""

    def name(node: torch.fx.Node) -> str:
        source = getattr(getattr(node.meta.get("grapharg"), "source", None), "name", "")
        return dotted_path(source() if callable(source) else source) or node.name

    return {id(value): name(node) for node, value in inputs if _is_weight(value)}


@contextmanager
def _detached_inputs(
    graph: torch.fx.GraphModule, inputs: Sequence[torch.fx.Node]
) -> Iterator[None]:
    """Weights usually require gradients, and then PyTorch would trace a backward pass too."""
    first = next(node for node in graph.graph.nodes if node.op != "placeholder")
    pairs = []
    for node in inputs:
        with graph.graph.inserting_before(first):
            pairs.append((node, graph.graph.call_method("detach", (node,))))
        node.replace_all_uses_with(pairs[-1][1], lambda user: user is not pairs[-1][1])
    graph.recompile()
    try:
        yield
    finally:
        for node, detached in pairs:
            detached.replace_all_uses_with(node)
            graph.graph.erase_node(detached)
        graph.recompile()


def _compile_operators(
    prepare: Callable[[torch.fx.GraphModule], Callable[..., Any]],
    graph: torch.fx.GraphModule,
    example_inputs: Sequence[Any],
) -> Any:
    """A module in the graph that is compiled already runs as it is, between the other parts."""
    part, parts, compiled_parts = 0, {}, set()
    for node in graph.graph.nodes:
        if node.target is torch.ops.tensorglass.run.default:
            parts.update(dict.fromkeys([node, *node.users], part + 1))
            compiled_parts.add(f"submod_{part + 1}")
            part += 2
        elif node.op == "get_attr":  # a tensor of the graph's own may become the input of a part
            node.meta.setdefault("val", attrgetter(node.target)(graph))
        parts.setdefault(node, part)
    if not compiled_parts:
        return make_boxed_func(prepare(graph))
    whole = split_module(graph, graph, parts.__getitem__, keep_original_order=True)
    for name, piece in whole.named_children():
        if name not in compiled_parts:
            piece.forward = prepare(piece)
    return make_boxed_func(whole.forward)


def _prepare(
    build_module: Callable[[IRModule], Executable],
    weight_names: Mapping[int, str],
    graph: torch.fx.GraphModule,
) -> Callable[..., Any]:
    """The graph is imported now, and built in the first call, when the weights are at hand."""
    [output] = graph.graph.find_nodes(op="output")
    is_single = isinstance(output.args[0], torch.fx.Node)
    returned = pytree.tree_leaves(output.args[0])
    # For each result that the graph computes, whether it is a tensor or a number.
    is_tensor = {
        at: isinstance(each.meta["val"], torch.Tensor)
        for at, each in enumerate(returned)
        if isinstance(each, torch.fx.Node)
    }
    if not is_tensor:  # as when all that it does is to turn gradients off
        return lambda *args: returned
    with unset_fake_temporarily():  # the graph may hold real tensors, which are copied
        module = import_graph(graph, TITLE, {}, {}, ranges=None)
    inputs = graph.graph.find_nodes(op="placeholder")
    taken = [at for at, node in enumerate(inputs) if isinstance(node.meta.get("val"), TRACED)]
    runner: FreezingRunner | None = None

    def run(*args: Any) -> Any:
        nonlocal runner
        tensors = [_as_tensor(args[at]) for at in taken]
        if runner is None:
            known = [(at, x) for at, x in enumerate(tensors) if id(x) in weight_names]
            weights = {at: (weight_names[id(x)], x) for at, x in known}
            runner = FreezingRunner(module, weights, build_module)
        results = list(returned)
        for at, tensor in zip(is_tensor, runner(tensors), strict=True):
            results[at] = tensor if is_tensor[at] else tensor.item()
        return results[0] if is_single else results

    return run


def _as_tensor(value: Any) -> torch.Tensor:
    if isinstance(value, torch.Tensor):
        return value
    return torch.tensor(value, dtype=TORCH_DTYPES[dtype_of(value)])
