"""The cells of RNN, GRU and LSTM: what one step makes of the states, and with which activations."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from tensorglass.compiler import ops
from tensorglass.compiler.arith.dims import Dim
from tensorglass.compiler.frontends.emitter import Tensor
from tensorglass.compiler.frontends.onnx.converters.elementwise import (
    FORMULAS,
    clamp,
)
from tensorglass.compiler.frontends.onnx.converters.indexing import cut
from tensorglass.compiler.frontends.onnx.converters.transcendental import softplus
from tensorglass.compiler.frontends.onnx.node import Node

Activation = Callable[[Tensor], Tensor]

# Each formula, and the defaults of those of alpha and beta that it takes.
ACTIVATIONS: dict[str, tuple[Callable[..., Any], dict[str, float]]] = {
    **{name.lower(): (FORMULAS[name], {}) for name in ("Relu", "Sigmoid", "Softsign", "Tanh")},
    "softplus": (softplus, {}),
    "affine": (
        lambda x, alpha, beta: ops.add(ops.multiply(x, alpha), beta),
        {"alpha": 1.0, "beta": 0.0},
    ),
    "elu": (
        lambda x, alpha: ops.where(
            ops.less(x, 0), ops.multiply(ops.subtract(ops.exp(x), 1), alpha), x
        ),
        {"alpha": 1.0},
    ),
    "hardsigmoid": (
        lambda x, alpha, beta: clamp(ops.add(ops.multiply(x, alpha), beta), 0, 1),
        {"alpha": 0.2, "beta": 0.5},
    ),
    "leakyrelu": (lambda x, alpha: FORMULAS["PRelu"](x, alpha), {"alpha": 0.01}),
    "scaledtanh": (
        lambda x, alpha, beta: ops.multiply(ops.tanh(ops.multiply(x, beta)), alpha),
        {"alpha": 1.0, "beta": 1.0},
    ),
    "thresholdedrelu": (lambda x, alpha: ops.where(ops.less(alpha, x), x, 0), {"alpha": 1.0}),
}


@dataclass(frozen=True)
class Direction:
    """What a cell needs of one direction's weights and attributes."""

    node: Node
    size: Dim  # of a state
    recurrence: Tensor  # [size, gates * size]
    bias: Tensor  # of the recurrence
    peepholes: Tensor | None
    activations: Sequence[Activation]
    clip: float | None

    def gate(self, gates: Tensor, at: int, count: int = 1) -> Tensor:
        """The gates lie side by side along the last axis."""
        return cut(gates, {gates.type.rank - 1: (at * self.size, (at + count) * self.size, 1)})

    def recur(self, state: Tensor, at: int, count: int) -> Tensor:
        """The state's contribution to `count` gates."""
        weights, bias = self.gate(self.recurrence, at, count), self.gate(self.bias, at, count)
        return ops.add(ops.matmul(state, weights), bias)

    def activate(self, which: int, x: Tensor) -> Tensor:
        if self.clip is not None:
            x = ops.minimum(ops.maximum(x, -self.clip), self.clip)
        return self.activations[which](x)


# Takes the input's contribution to the gates, then the states. Returns the states, output first.
Cell = Callable[..., list[Tensor]]


def rnn_cell(layer: Direction, given: Tensor, hidden: Tensor) -> list[Tensor]:
    return [layer.activate(0, ops.add(given, layer.recur(hidden, 0, 1)))]


def gru_cell(layer: Direction, given: Tensor, hidden: Tensor, resets_last: bool) -> list[Tensor]:
    gates = ops.add(layer.gate(given, 0, 2), layer.recur(hidden, 0, 2))
    update, reset = (layer.activate(0, layer.gate(gates, at)) for at in range(2))
    if resets_last:
        remembered: Tensor = ops.multiply(reset, layer.recur(hidden, 2, 1))
    else:
        remembered = layer.recur(ops.multiply(reset, hidden), 2, 1)
    candidate = layer.activate(1, ops.add(layer.gate(given, 2), remembered))
    return [ops.add(ops.multiply(ops.subtract(1, update), candidate), ops.multiply(update, hidden))]


def lstm_cell(
    layer: Direction, given: Tensor, hidden: Tensor, memory: Tensor, is_coupled: bool
) -> list[Tensor]:
    """The gates come in the order input, output, forget, candidate."""
    gates = layer.node.emit(ops.add(given, layer.recur(hidden, 0, 4)))

    def opening(at: int, memory: Tensor) -> Tensor:
        total = layer.gate(gates, at)
        if layer.peepholes is not None:
            total = ops.add(total, ops.multiply(layer.gate(layer.peepholes, at), memory))
        return layer.activate(0, total)

    admit, candidate = opening(0, memory), layer.activate(1, layer.gate(gates, 3))
    keep = ops.subtract(1, admit) if is_coupled else opening(2, memory)
    memory = layer.node.emit(ops.add(ops.multiply(keep, memory), ops.multiply(admit, candidate)))
    return [ops.multiply(opening(1, memory), layer.activations[2](memory)), memory]


def chosen_activations(
    node: Node, names: Sequence[bytes], alphas: Sequence[float], betas: Sequence[float]
) -> list[Activation]:
    """Each that takes an alpha or a beta uses up the next one."""
    waiting = {"alpha": iter(alphas), "beta": iter(betas)}
    chosen: list[Activation] = []
    for name in (each.decode(errors="replace").lower() for each in names):
        node.require("activations", name, *ACTIVATIONS)
        formula, defaults = ACTIVATIONS[name]
        settings = {key: next(waiting[key], default) for key, default in defaults.items()}
        chosen.append(partial(formula, **settings))
    return chosen
