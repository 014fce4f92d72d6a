"""Recurrent layers as loops, for sequences too long for PyTorch to write every step out."""

from collections.abc import Callable, Sequence
from functools import partial

from tensorglass.compiler import ops
from tensorglass.compiler.arith.dims import as_dim
from tensorglass.compiler.frontends.emitter import Tensor
from tensorglass.compiler.frontends.onnx.converters.control import stacked
from tensorglass.compiler.frontends.onnx.converters.indexing import cut
from tensorglass.compiler.frontends.onnx.converters.recurrent import run_direction
from tensorglass.compiler.frontends.pytorch.converters.layers import linear
from tensorglass.compiler.frontends.pytorch.node import Node
from tensorglass.compiler.frontends.pytorch.registry import converter
from tensorglass.compiler.ir.values import Operand

RECURRENT = ("lstm.input", "gru.input", "rnn_tanh.input", "rnn_relu.input")


def _gates(x: Tensor, count: int) -> list[Tensor]:
    size = as_dim(x.type.shape[1] // count)
    return [cut(x, {1: (at * size, (at + 1) * size, 1)}) for at in range(count)]


# A cell takes what the input and the hidden state give to its gates, and then the states.


def lstm_cell(given: Tensor, recurred: Tensor, hidden: Tensor, memory: Tensor) -> list[Tensor]:
    admit, keep, candidate, show = _gates(ops.add(given, recurred), 4)
    admitted = ops.multiply(ops.sigmoid(admit), ops.tanh(candidate))
    memory = ops.add(ops.multiply(ops.sigmoid(keep), memory), admitted)
    return [ops.multiply(ops.sigmoid(show), ops.tanh(memory)), memory]


def gru_cell(given: Tensor, recurred: Tensor, hidden: Tensor) -> list[Tensor]:
    reset, update, fresh = zip(_gates(given, 3), _gates(recurred, 3), strict=True)
    candidate = ops.tanh(ops.add(fresh[0], ops.multiply(ops.sigmoid(ops.add(*reset)), fresh[1])))
    kept = ops.multiply(ops.sigmoid(ops.add(*update)), ops.subtract(hidden, candidate))
    return [ops.add(candidate, kept)]


CELLS: dict[str, Callable[..., list[Tensor]]] = {
    "lstm": lstm_cell,
    "gru": gru_cell,
    "rnn_tanh": lambda given, recurred, hidden: [ops.tanh(ops.add(given, recurred))],
    "rnn_relu": lambda given, recurred, hidden: [ops.relu(ops.add(given, recurred))],
}


def _step(
    node: Node,
    weight: Operand,
    bias: Operand | None,
    projection: Operand | None,
    given: Tensor,
    *states: Tensor,
) -> list[Tensor]:
    recurred = linear(node, states[0], weight, bias)
    hidden, *others = CELLS[node.operator](given, recurred, *states)
    return [hidden if projection is None else linear(node, hidden, projection, None), *others]


@converter(*RECURRENT)
def recurrent_layers(
    node: Node,
    x: Tensor,
    initial: Operand | Sequence[Operand],
    weights: Sequence[Operand],
    has_biases: bool,
    layers: int,
    dropout: float,
    is_training: bool,
    is_bidirectional: bool,
    is_batch_first: bool,
) -> list[Tensor]:
    """The weights and the states are listed layer by layer, with the forward direction first."""
    states = initial if isinstance(initial, Sequence) else [initial]
    directions = 2 if is_bidirectional else 1
    each = len(weights) // (layers * directions)
    x = ops.transpose(x, axes=(1, 0, 2)) if is_batch_first else x
    last_states = []
    for layer in range(layers):
        x, outputs = node.emit(x), []
        for number in range(layer * directions, (layer + 1) * directions):
            for_input, for_state, *rest = weights[number * each : (number + 1) * each]
            biases = rest[:2] if has_biases else [None, None]
            projection = rest[-1] if len(rest) % 2 else None
            given = node.emit(linear(node, x, for_input, biases[0]))
            step = partial(_step, node, for_state, biases[1], projection)
            starts = [node.emit(ops.gather(state, number)) for state in states]
            is_backward = number % directions == 1
            output, *ends = run_direction(node, step, given, starts, None, is_backward)
            outputs.append(output)
            last_states.append(ends)
        x = ops.concat(*outputs, axis=2)
    x = ops.transpose(x, axes=(1, 0, 2)) if is_batch_first else x
    return [x, *map(stacked, zip(*last_states, strict=True))]
