"""RNN, GRU and LSTM. They differ only in their cells, which are in recurrent_cells.py.

The inputs of all steps meet their weights in one large product. Only the states need a loop.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from tensorglass.compiler import ops
from tensorglass.compiler.arith.dims import Dim
from tensorglass.compiler.arith.expr import Var
from tensorglass.compiler.frontends.emitter import Emitter, Tensor
from tensorglass.compiler.frontends.onnx.converters.control import element, flipped, stacked
from tensorglass.compiler.frontends.onnx.converters.elementwise import (
    size_as,
)
from tensorglass.compiler.frontends.onnx.converters.indexing import cut
from tensorglass.compiler.frontends.onnx.converters.recurrent_cells import (
    Cell,
    Direction,
    chosen_activations,
    gru_cell,
    lstm_cell,
    rnn_cell,
)
from tensorglass.compiler.frontends.onnx.looping import Outcome, repeat
from tensorglass.compiler.frontends.onnx.node import Node
from tensorglass.compiler.frontends.onnx.registry import converter
from tensorglass.compiler.ir.values import Constant, Operand, TensorType
from tensorglass.runtime.core.dtypes import to_numpy

BACKWARDS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}


def shaped(node: Node, x: Operand | None, shape: Sequence[Dim], dtype: str, what: str) -> Operand:
    """An input that must have this shape. One that is left out is zero."""
    if x is None:
        return node.emit(ops.broadcast_to(np.zeros((), to_numpy(dtype)), shape=shape))
    fitted, wanted = node.fit(x, dict(enumerate(shape))), TensorType(shape, dtype)
    if fitted.type != wanted:
        raise node.invalid(f"needs {wanted} as its {what}, but got {x.type}")
    return node.emit(fitted)


def run_direction(
    node: Emitter,
    step: Cell,
    given: Operand,
    initial: Sequence[Operand],
    lengths: Tensor | None,
    is_backward: bool,
) -> list[Tensor]:
    """The outputs of all steps, then the last states.

    Past its length a sequence keeps its states, and its output is zero. An empty one is all zero.
    """
    steps = given.type.shape[0]

    def trip(number: Var, states: Sequence[Operand]) -> Outcome:
        time = steps - 1 - number if is_backward else number
        results = step(node.emit(element(given, time)), *states)
        if lengths is not None:
            is_live = ops.less(size_as(time, "i64"), lengths)
            results = [ops.where(is_live, *pair) for pair in zip(results, states, strict=True)]
        new = list(map(node.emit, results))
        return Outcome(new, new[:1])

    end = repeat(node, steps, initial, trip)
    outputs = flipped(end.rows[0]) if is_backward else end.rows[0]
    if lengths is None:
        return [outputs, *end.states]
    times = ops.reshape(ops.arange(size=steps), shape=(steps, 1, 1))
    last = [ops.where(ops.less(0, lengths), state, 0) for state in end.states]
    return [ops.where(ops.less(times, lengths), outputs, 0), *last]


def weights_of(node: Node, both: Operand, number: int) -> Tensor:
    """One direction's, transposed.

    Of a constant this is left as a term, to be emitted in the loop, where it is folded and packed.
    """
    own = ops.transpose(ops.gather(both, number))
    return own if isinstance(both, Constant) else node.emit(own)


def recurrent_layer(
    node: Node,
    cell: Cell,
    gates: int,
    usual_activations: Sequence[bytes],
    x: Tensor,
    w: Operand,
    r: Operand,
    b: Operand | None,
    sequence_lens: Operand | None,
    given_states: Sequence[Operand | None],
    peepholes: Operand | None = None,
    *,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[bytes] | None = None,
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    layout: int = 0,
) -> list[Tensor]:
    node.require("direction", direction, *BACKWARDS)
    node.require("layout", layout, 0, 1)
    if any(each.type.rank != 3 for each in (x, w, r)):
        raise node.invalid(f"needs three axes in each of {x.type}, {w.type} and {r.type}")
    count, each = len(BACKWARDS[direction]), len(usual_activations)
    names = [*usual_activations] * count if activations is None else activations
    if len(names) < each * count:
        raise node.invalid(f"needs {each * count} activations, but has {len(names)}")
    functions = chosen_activations(node, names, activation_alpha, activation_beta)

    def swapped(y: Tensor) -> Tensor:
        """To and from the order in which the batch comes second."""
        return ops.transpose(y, axes=(1, 0, 2)) if layout else y

    x = node.emit(node.fit(swapped(x), {2: w.type.shape[2]}))
    (_, batch, width), dtype = x.type.shape, x.type.dtype
    size = r.type.shape[2] if hidden_size is None else hidden_size
    w = shaped(node, w, (count, gates * size, width), dtype, "W")
    r = shaped(node, r, (count, gates * size, size), dtype, "R")
    b = shaped(node, b, (count, 2 * gates * size), dtype, "B")
    if peepholes is not None:
        peepholes = shaped(node, peepholes, (count, 3 * size), dtype, "P")
    state_shape = (batch, count, size) if layout else (count, batch, size)
    states = [swapped(shaped(node, s, state_shape, dtype, "initial state")) for s in given_states]
    lengths = None
    if sequence_lens is not None:
        lengths = checked_lengths(node, sequence_lens, x)

    passes = []
    for number, is_backward in enumerate(BACKWARDS[direction]):
        biases = weights_of(node, b, number)
        layer = Direction(
            node,
            size,
            weights_of(node, r, number),
            cut(biases, {0: (gates * size, None, 1)}),
            None if peepholes is None else weights_of(node, peepholes, number),
            functions[number * each :],
            clip,
        )
        product = ops.matmul(x, weights_of(node, w, number))
        given = node.emit(ops.add(product, layer.gate(biases, 0, gates)))
        initial = [node.emit(ops.gather(state, number)) for state in states]
        step = partial(cell, layer)
        passes.append(run_direction(node, step, given, initial, lengths, is_backward))
    outputs, *last = map(stacked, zip(*passes, strict=True))
    return [
        ops.transpose(outputs, axes=(2, 1, 0, 3) if layout else (1, 0, 2, 3)),
        *map(swapped, last),
    ]


def checked_lengths(node: Node, given: Operand, x: Tensor) -> Operand:
    """As a column. Looking a length up in 0, 1, 2, ... refuses one that is too long."""
    steps, batch, _ = x.type.shape
    lengths = shaped(node, given, (batch,), "i32", "sequence_lens")
    possible = ops.arange(size=steps + 1)
    # A negative index would count from the end, so it is moved out of range.
    places = ops.where(
        ops.less(lengths, 0), ops.subtract(lengths, size_as(steps + 1, "i32")), lengths
    )
    return node.emit(ops.reshape(ops.gather(possible, places), shape=(batch, 1)))


@converter("RNN")
def rnn(
    node: Node,
    x: Operand,
    w: Operand,
    r: Operand,
    b: Operand | None = None,
    lengths: Operand | None = None,
    hidden: Operand | None = None,
    **attributes: Any,
) -> list[Tensor]:
    return recurrent_layer(
        node, rnn_cell, 1, [b"Tanh"], x, w, r, b, lengths, [hidden], **attributes
    )


@converter("GRU")
def gru(
    node: Node,
    x: Operand,
    w: Operand,
    r: Operand,
    b: Operand | None = None,
    lengths: Operand | None = None,
    hidden: Operand | None = None,
    *,
    linear_before_reset: int = 0,
    **attributes: Any,
) -> list[Tensor]:
    cell, usual = partial(gru_cell, resets_last=bool(linear_before_reset)), [b"Sigmoid", b"Tanh"]
    return recurrent_layer(node, cell, 3, usual, x, w, r, b, lengths, [hidden], **attributes)


@converter("LSTM")
def lstm(
    node: Node,
    x: Operand,
    w: Operand,
    r: Operand,
    b: Operand | None = None,
    lengths: Operand | None = None,
    hidden: Operand | None = None,
    memory: Operand | None = None,
    peepholes: Operand | None = None,
    *,
    input_forget: int = 0,
    **attributes: Any,
) -> list[Tensor]:
    cell, usual = partial(lstm_cell, is_coupled=bool(input_forget)), [b"Sigmoid", b"Tanh", b"Tanh"]
    states = [hidden, memory]
    return recurrent_layer(
        node, cell, 4, usual, x, w, r, b, lengths, states, peepholes, **attributes
    )
