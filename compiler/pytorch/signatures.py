"""How a compiled module is called and what it returns, as JSON data.

A size is a number, the name of a symbol, `[operation, size, size]`, or None if the data decides it.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import count
from typing import Any

import torch
from torch.export.graph_signature import ConstantArgument, InputKind, TensorArgument

from tensorglass.compiler.arith.dims import SIZE_OPS, Dim, as_dim, symbols_of
from tensorglass.compiler.arith.expr import Apply, Expr
from tensorglass.compiler.frontends.pytorch.tensors import TORCH_DTYPES
from tensorglass.compiler.ir.graph import GraphFunction
from tensorglass.compiler.ir.values import TensorType
from tensorglass.compiler.pytorch.structures import Structure, describe, take_apart
from tensorglass.runtime.core.errors import BadTypeError, BadValueError

Json = dict[str, Any]
Inputs = list[tuple[str, torch.Tensor]]  # each with the way to it among the arguments

_SYMBOLIC_OPS = {**SIZE_OPS, "min": torch.sym_min, "max": torch.sym_max}


def call_signature(program: Any, positional: Sequence[str]) -> Json:
    """`positional` names the parameters that the original takes by position."""
    specs = program.graph_signature
    inputs = [spec.arg for spec in specs.input_specs if spec.kind is InputKind.USER_INPUT]
    (_, args), (_, kwargs, keys) = describe(program.call_spec.in_spec, _leaves(inputs))[1]
    names = [*positional, *(f"args[{at}]" for at in range(len(positional), len(args)))]
    return {
        "positional": names,
        "arguments": list(map(list, zip([*names[: len(args)], *keys], args + kwargs, strict=True))),
        "result": describe(
            program.call_spec.out_spec, _leaves([s.arg for s in specs.output_specs])
        ),
    }


def _leaves(arguments: Sequence[Any]) -> Iterator[Structure]:
    position = count()
    for argument in arguments:
        if isinstance(argument, ConstantArgument):
            yield ["value", argument.value]
        else:
            yield ["tensor" if isinstance(argument, TensorArgument) else "number", next(position)]


def tensor_signature(main: GraphFunction) -> Json:
    known = set(symbols_of(dim for type_ in main.input_types for dim in type_.shape))

    def size(dim: Dim) -> Any:
        if not isinstance(dim, Expr):
            return dim
        if not known.issuperset(dim.variables):
            return None
        if isinstance(dim, Apply):
            return [dim.op, *(size(as_dim(operand)) for operand in dim.operands)]
        return str(dim)

    def tensor(type_: TensorType) -> Json:
        return {"dtype": type_.dtype, "shape": list(map(size, type_.shape))}

    return {
        "inputs": list(map(tensor, main.input_types)),
        "outputs": list(map(tensor, main.result_types)),
    }


def flat_inputs(call: Json, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Inputs:
    given = dict(zip(call["positional"], args, strict=False))
    given.update(kwargs)
    names = [name for name, _ in call["arguments"]]
    if len(given) != len(args) + len(kwargs) or set(given) != set(names):
        got = ", ".join([f"{len(args)} by position", *kwargs])
        raise BadTypeError(
            f"The compiled module takes {', '.join(names) or 'no arguments'}, but got {got}.",
            remedy="Pass the arguments that the example had.",
        )
    inputs = []
    for name, structure in call["arguments"]:
        inputs += take_apart(structure, given[name], name)
    return inputs


def choose_graph(graphs: Sequence[Json], inputs: Inputs) -> int:
    """The first that suits the inputs. The VM checks symbolic sizes later."""
    for number, graph in enumerate(graphs):
        if all(_suits(x, wanted) for (_, x), wanted in zip(inputs, graph["inputs"], strict=True)):
            return number
    given = ", ".join(f"{name}: {_spelled(x.dtype, x.shape)}" for name, x in inputs)
    available = [
        ", ".join(_spelled(TORCH_DTYPES[each["dtype"]], each["shape"]) for each in graph["inputs"])
        for graph in graphs
    ]
    raise BadValueError(
        f"No build takes {given}. There are builds for:\n    " + "\n    ".join(available),
        remedy="Compile with an example like this one too, or with dynamic_shapes.",
    )


def _suits(x: torch.Tensor, wanted: Json) -> bool:
    if x.dtype != TORCH_DTYPES[wanted["dtype"]] or x.ndim != len(wanted["shape"]):
        return False
    pairs = zip(x.shape, wanted["shape"], strict=True)
    return all(isinstance(expected, str) or size == expected for size, expected in pairs)


def _spelled(dtype: torch.dtype, shape: Sequence[Any]) -> str:
    sizes = ", ".join([str(size) for size in shape])
    return f"{str(dtype).removeprefix('torch.')}({sizes})"


def empty_outputs(signature: Json, inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """Tensors of the results' types, for PyTorch's tracing. Sizes may be symbolic there too."""
    symbols: dict[str, Any] = {}
    for x, described in zip(inputs, signature["inputs"], strict=True):
        for size, name in zip(x.shape, described["shape"], strict=True):
            if isinstance(name, str):
                symbols.setdefault(name, size)

    def evaluate(size: Any) -> Any:
        if size is None or (isinstance(size, str) and size not in symbols):
            return torch.library.get_ctx().new_dynamic_size()
        if isinstance(size, list):
            return _SYMBOLIC_OPS[size[0]](*map(evaluate, size[1:]))
        return symbols[size] if isinstance(size, str) else size

    empty = partial(torch.empty, device=inputs[0].device if inputs else "cpu")
    return [
        empty(list(map(evaluate, each["shape"])), dtype=TORCH_DTYPES[each["dtype"]])
        for each in signature["outputs"]
    ]
