"""Random graph functions, as IR text, for exercises to try answers on."""

from collections.abc import Sequence

import numpy as np

from tensorglass.runtime.core.errors import UnknownNameError

# Every value is a square matrix, a row or a column, so any two of them broadcast.
_UNARY = ("relu", "tanh", "negative", "abs", "sigmoid", "sin", "cos", "exp")
_BINARY = ("add", "subtract", "multiply", "maximum", "minimum")
_REDUCTIONS = ("sum", "max", "min", "mean")
_KNOWN = (*_UNARY, *_BINARY, *_REDUCTIONS, "softmax", "transpose", "matmul")
_USUAL = ("relu", "tanh", "negative", "add", "subtract", "multiply", "sum", "max", "transpose")

Shape = tuple[int, int]


def random_graph(
    random: np.random.Generator,
    operators: Sequence[str] = _USUAL,
    *,
    length: int = 8,
    repeats: float = 0.0,
    constants: float = 0.0,
    results: int = 1,
) -> str:
    """The text of a random f32 graph, made from a NumPy `Generator`.

    `length` calls, of which the last `results` are returned. Others may go unused.

    `repeats` is the chance that a call copies an earlier one, and `constants` the chance that an
    operand of an elementwise operator is a number.
    """
    if unknown := [each for each in operators if each not in _KNOWN]:
        remedy = f"Choose from {', '.join(_KNOWN)}."
        raise UnknownNameError(f"random_graph cannot call {unknown[0]}.", remedy=remedy)
    side = int(random.integers(2, 6))
    shapes = {"x": (side, side), "y": (side, side)}
    calls: list[tuple[str, Shape]] = []
    for number in range(length):
        if calls and random.random() < repeats:
            calls.append(calls[random.integers(len(calls))])
        else:
            calls.append(_call(random, str(random.choice(operators)), shapes, constants))
        shapes[f"v{number}"] = calls[-1][1]
    lines = [f"def main(x: f32[{side}, {side}], y: f32[{side}, {side}]):"]
    lines += [f"v{number} = {text}" for number, (text, _) in enumerate(calls)]
    lines.append(f"return {', '.join(list(shapes)[-results:])}")
    return "@graph\n" + "\n    ".join(lines)


def _call(
    random: np.random.Generator, operator: str, shapes: dict[str, Shape], constants: float
) -> tuple[str, Shape]:
    def pick(names: Sequence[str]) -> str:
        """Mostly a recent value, so that chains grow long."""
        return names[-min(int(random.geometric(0.4)), len(names))]

    first = pick(list(shapes))
    rows, columns = shapes[first]
    axis = int(random.integers(2))
    if operator in _REDUCTIONS:
        shape = (rows, 1) if axis else (1, columns)
        return f"{operator}({first}, axes=({axis},), keepdims=True)", shape
    if operator == "softmax":
        return f"softmax({first}, axis={axis})", (rows, columns)
    if operator == "transpose":
        return f"transpose({first})", (columns, rows)
    if operator == "matmul":
        fitting = [name for name, shape in shapes.items() if shape[0] == columns]
        if not fitting:  # nothing has one row yet
            return "matmul(x, y)", shapes["x"]
        second = pick(fitting)
        return f"matmul({first}, {second})", (rows, shapes[second][1])
    if operator in _UNARY:
        return f"{operator}({first})", (rows, columns)
    if random.random() < constants:
        return f"{operator}({first}, {random.choice([0.0, 1.0, 2.0, 0.5])})", (rows, columns)
    second = pick(list(shapes))
    shape = max(rows, shapes[second][0]), max(columns, shapes[second][1])
    return f"{operator}({first}, {second})", shape
