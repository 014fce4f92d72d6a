"""Builds an ONNX graph node by node, and knows each value's contents and rounding error.

ONNX Runtime runs each node as it is proposed, on a small feed and a large one. A node that it
refuses is dropped, so the graph is well typed by construction. It also runs the node on inputs
shaken by their own error. That gives each result a tolerance of its own, and shows when a
comparison or a rounding is too close to call.
"""

import itertools
import random
from dataclasses import dataclass

import numpy as np
from onnx import helper, numpy_helper
from support.onnx_models import session_of, value_info

OPSET = 21
MOST_ELEMENTS = 40_000
FLOATS = ["float32"] * 6 + ["float64", "float16"]
INTEGERS = ["int32", "int64"] * 3 + ["int8", "uint8", "int16", "uint16", "uint32", "uint64"]


class Unsuitable(Exception):
    """The proposed node does not fit its operands. The generator tries another."""


def require(condition):
    if not condition:
        raise Unsuitable


@dataclass(eq=False)
class Value:
    name: str
    arrays: list  # one for each feed
    error: float = 0.0  # how far two correct implementations may be apart

    @property
    def dtype(self):
        return self.arrays[0].dtype

    @property
    def rank(self):
        return self.arrays[0].ndim

    @property
    def shape(self):
        """A fixed size is a number, and any other is the tuple of its values in the feeds."""
        sizes = zip(*(array.shape for array in self.arrays), strict=True)
        return [each[0] if len(set(each)) == 1 else each for each in sizes]

    @property
    def largest(self):
        return max(np.abs(array.astype(float)).max(initial=0) for array in self.arrays)


def is_fixed(*sizes):
    return all(isinstance(size, int) for size in sizes)


def as_model(graph):
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=10)


def typed(value, name=None):
    return value_info(name or value.name, [None] * value.rank, value.dtype)


class Builder:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.pick = self.random.choice
        small = self.random.sample([0, 1, 1, 2, 3, 4, 5], 2)
        large = self.random.sample([7, 11, 13, 16, 17, 33], 2)
        self.symbols = dict(zip(zip(small, large, strict=True), "nm", strict=True))
        self.has_ties = self.chance(0.4)  # few distinct numbers, so that many are equal or zero
        self.counter = itertools.count()
        self.inputs, self.constants, self.nodes = [], [], []
        self.values = []  # those that later steps may build on
        self.known = {}
        self.depth = 0  # of subgraphs
        self.is_in_loop = False

    def chance(self, probability):
        return self.random.random() < probability

    def size(self):
        fixed = [1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 8, 13, 16, 16, 17, 24, 31, 32, 37, 64, 67]
        return 0 if self.chance(0.015) else self.pick([*fixed, *self.symbols, *self.symbols])

    def value(self, prefix, arrays, error=0.0):
        value = Value(f"{prefix}{next(self.counter)}", arrays, error)
        self.known[value.name] = value
        return value

    def data(self, shape, dtype, scale=1.0):
        dtype = np.dtype(dtype)
        if dtype.kind == "b":
            return np.asarray(self.numbers.random(shape) < 0.5)
        if dtype.kind == "f":
            normal = self.numbers.standard_normal(shape)
            return np.asarray(
                (np.round(normal * 2) / 2 if self.has_ties else normal) * scale, dtype
            )
        reach = 4 if self.has_ties else 128 if dtype.itemsize == 1 else 20
        low = 0 if dtype.kind == "u" else -reach
        return np.asarray(self.numbers.integers(low, low + 2 * reach, shape), dtype)

    def constant(self, data, dtype=np.int64):
        array = np.asarray(data, dtype)
        self.constants.append(self.value("c", [array, array]))
        return self.constants[-1]

    def input(self, shape, make):
        """`make` is given the shape in one feed, and returns the array."""
        require(all(is_fixed(size) or size in self.symbols for size in shape))
        shapes = [[size if is_fixed(size) else size[feed] for size in shape] for feed in (0, 1)]
        require(np.prod(shapes[1]) <= MOST_ELEMENTS)
        self.inputs.append(self.value("x", [make(each) for each in shapes]))
        return self.inputs[-1]

    def operand(self, shape, dtype, scale=1.0, weights=0.6):
        """A weight, or else a new input."""
        if is_fixed(*shape) and self.chance(weights):
            require(np.prod(shape) <= 4 * MOST_ELEMENTS)
            return self.constant(self.data(shape, dtype, scale), dtype)
        return self.input(shape, lambda sizes: self.data(sizes, dtype, scale))

    def node(self, op, *operands, results=1, kind="rounds", inner_error=0.0, **attributes):
        """Add a node, or raise Unsuitable.

        The `kind` says what it does to errors. One that "rounds" adds its own, and one that
        "moves" only hands its operands' on. One that "decides" has an exact result, and is taken
        only if those errors cannot change it.
        """
        names = [f"v{next(self.counter)}" for _ in range(results)]
        reads = [operand.name if operand else "" for operand in operands]
        node = helper.make_node(op, reads, names, name=names[0], **attributes)
        values = self.run([node], kind, inner_error)
        return values[0] if results == 1 else values

    def run(self, nodes, kind, inner_error=0.0):
        operands = [self.known[name] for name in dict.fromkeys(_free_names(nodes))]
        is_exact = not any(each.error for each in operands)
        # Only the first trip of a loop is seen here, and a later one may be a closer call.
        is_unforeseen = self.is_in_loop and any(each.dtype.kind == "f" for each in operands)
        require(kind != "decides" or not is_unforeseen)
        results = [helper.make_empty_tensor_value_info(name) for name in nodes[-1].output]
        graph = helper.make_graph(nodes, "step", [typed(each) for each in operands], results)
        try:
            session = session_of(as_model(graph))
            feeds = [session.run(None, self._feed(operands, feed, kind, 0)) for feed in (0, 1)]
            shaken = [
                (feed, session.run(None, self._feed(operands, feed, kind, sign)))
                for feed in (0, 1)
                for sign in (() if is_exact and kind != "rounds" else (1, -1, None, None))
            ]
        except Exception as refusal:  # ONNX Runtime's errors have no common base
            raise Unsuitable from refusal

        values = []
        for at, name in enumerate(nodes[-1].output):
            value = Value(name, [feed[at] for feed in feeds])
            require(value.arrays[0].ndim == value.arrays[1].ndim <= 5)
            require(all(array.size <= MOST_ELEMENTS for array in value.arrays))
            require(value.largest < (1e3 if value.dtype.kind == "f" else 1e6))  # NaN fails too
            require(all(other[at].shape == value.arrays[feed].shape for feed, other in shaken))
            moved = [
                np.abs(other[at].astype(float) - value.arrays[feed]).max(initial=0)
                for feed, other in shaken
            ]
            value.error = max(moved, default=0.0)
            if kind == "decides" or value.dtype.kind != "f":
                require(value.error == 0)
            else:
                rounding = _epsilon(value.dtype) * max(value.largest, 1) * (kind == "rounds")
                value.error += rounding + inner_error
                require(value.error <= 0.02 * max(value.largest, 1))
            values.append(value)
        self.nodes += nodes
        self.known |= {value.name: value for value in values}
        return values

    def _feed(self, operands, feed, kind, sign):
        """The operands, moved by their errors: up, down, not at all, or each its own way."""
        arrays = {}
        for operand in operands:
            array, error = operand.arrays[feed], operand.error * (8 if kind == "decides" else 1)
            if array.dtype.kind == "f" and sign != 0:
                way = sign or self.numbers.uniform(-1.5, 1.5, array.shape)
                own = _epsilon(array.dtype) * np.abs(array) * (kind == "rounds")
                array = np.asarray(array + way * (error + own), array.dtype)
            arrays[operand.name] = array
        return arrays

    def model(self, results):
        read = {*_free_names(self.nodes), *(result.name for result in results)}
        self.inputs = [each for each in self.inputs if each.name in read]
        inputs = [
            value_info(each.name, [self.symbols.get(size, size) for size in each.shape], each.dtype)
            for each in self.inputs
        ]
        weights = [
            numpy_helper.from_array(each.arrays[0], each.name)
            for each in self.constants
            if each.name in read
        ]
        outputs = [typed(result) for result in results]
        return as_model(helper.make_graph(self.nodes, "random", inputs, outputs, weights))


def _epsilon(dtype):
    """ONNX Runtime computes some float64 functions, such as erf, to float32's precision only."""
    return 1e-3 if dtype == np.float16 else 4e-7


def _free_names(nodes, defined=()):
    """What the nodes and their subgraphs read from outside."""
    defined = {"", *defined}
    for node in nodes:
        yield from (name for name in node.input if name not in defined)
        for graph in (each.g for each in node.attribute if each.HasField("g")):
            yield from _free_names(graph.node, [*defined, *(each.name for each in graph.input)])
        defined.update(node.output)
