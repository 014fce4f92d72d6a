"""Grows a random graph from its seed, one step at a time, with branches and loops."""

from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from onnx import ModelProto, helper
from support.onnx_models import value_info
from support.random_graphs import arithmetic, layers, movement
from support.random_graphs.builder import (
    FLOATS,
    INTEGERS,
    Builder,
    Unsuitable,
    is_fixed,
    require,
    typed,
)


@dataclass
class RandomGraph:
    model: ModelProto
    feeds: list  # two dicts of inputs, with other values for the symbolic sizes
    tolerances: list  # one for each result


def random_graph(seed):
    b = Builder(seed)
    while not b.values:
        shape = [b.size() for _ in range(b.pick([0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 4, 4, 4, 5]))]
        dtype = b.pick([*FLOATS * 5, *INTEGERS, "bool"])
        if b.chance(0.06):  # an image with enough channels for the fast convolutions
            shape = [b.pick([1, 2]), b.pick([16, 32, 64]), b.pick([8, 14, 15]), b.size()]
        attempt(b, lambda b, shape=shape, dtype=dtype: b.operand(shape, dtype, weights=0))
    grow(b, b.pick([1, 2, 2, 2, 3, 3, 3, 4, 4, 5, 8]))
    read = {name for node in b.nodes for name in node.input}
    results = [each for each in b.values[:-1] if b.chance(0.1 if each.name in read else 0.8)]
    results.append(b.values[-1])
    model = b.model(results)
    feeds = [{each.name: each.arrays[feed] for each in b.inputs} for feed in (0, 1)]
    return RandomGraph(model, feeds, [4 * result.error for result in results])


def attempt(b, step, *operands):
    """Take the step whole, or leave the graph as it was."""
    nodes, values = len(b.nodes), len(b.values)
    try:
        b.values.append(step(b, *operands))
    except Unsuitable:
        del b.nodes[nodes:], b.values[values:]
        return False
    return True


def grow(b, count):
    while count:
        x = b.values[-1] if b.chance(0.8) else b.pick(b.values)
        [step] = b.random.choices(list(STEPS), list(STEPS.values()))
        count -= attempt(b, _bounded, step, x)


def _bounded(b, step, x):
    result = step(b, x)
    require(result is not x)
    # A size that varies must do so in the feeds, or it would be taken for a fixed 1 and
    # broadcast. ONNX allows that of any size that turns out to be 1, but we do not.
    has_new_one = result.shape.count(1) > x.shape.count(1)
    may_vary = step is movement.filter_ or not is_fixed(*x.shape)
    require(not (has_new_one and may_vary and step in _SHRINKING))
    return result


@contextmanager
def subgraph(b, is_loop=False):
    """Collect the nodes of a body. It sees the values around it, and they do not see its own."""
    require(b.depth < 2)
    around = b.nodes, b.values, b.depth, b.is_in_loop
    b.nodes, b.values = [], [*b.values]
    b.depth, b.is_in_loop = b.depth + 1, b.is_in_loop or is_loop
    try:
        yield b.nodes
    finally:
        b.nodes, b.values, b.depth, b.is_in_loop = around


def _body_result(b, x, fits):
    b.values.append(x)
    grow(b, b.random.randint(0, 2))
    result = next(each for each in reversed(b.values) if each.dtype == x.dtype and fits(each))
    return b.node("Identity", result, kind="moves")


def branch(b, x):
    def is_alike(value):
        return value.shape == x.shape

    def has_the_rank(value):  # a size of 1 in just one arm would be a varying size of 1
        return value.rank == x.rank and 1 not in (*value.shape, *x.shape)

    fits = b.pick([is_alike, lambda value: is_alike(value) or has_the_rank(value)])
    if b.chance(0.5):
        condition = b.operand([], bool, weights=0.2)
    else:
        total = b.node("ReduceSum", x, keepdims=0)
        condition = b.node("Greater", total, b.constant(0, x.dtype), kind="decides")
    arms, error = {}, 0.0
    for name in ("then_branch", "else_branch"):
        with subgraph(b) as nodes:
            result = _body_result(b, x, fits)
        arms[name] = helper.make_graph(nodes, name, [], [typed(result)])
        error = max(error, result.error)
    return b.node("If", condition, kind="moves", inner_error=error, **arms)


def loop(b, x):
    trips = b.constant(b.pick([1, 2, 3]))
    if b.chance(0.5):
        trips = b.input([], lambda _: np.array(b.pick([0, 1, 2, 3, 5])))
    is_stacked = all(trips.arrays) and b.chance(0.4)
    with subgraph(b, is_loop=True) as nodes:
        trip = b.value("trip", [np.array(0)] * 2)
        goes_on = b.value("goes_on", [np.array(True)] * 2)
        carried = start = b.value("carried", x.arrays, x.error)
        if b.chance(0.4):
            start = b.node("Add", carried, b.node("CastLike", trip, x, kind="moves"))
        result = _body_result(b, start, lambda value: value.shape == x.shape)
        results = [b.node("Identity", goes_on), result]
        results += [b.node("Identity", result, kind="moves")] if is_stacked else []
    params = [value_info(trip.name, [], np.int64), value_info(goes_on.name, [], bool)]
    body = helper.make_graph(nodes, "body", [*params, typed(carried)], [*map(typed, results)])
    options = {"results": len(results) - 1, "inner_error": 5 * result.error, "body": body}
    returned = b.node("Loop", trips, b.constant(True, bool), x, **options)
    return b.pick(returned) if is_stacked else returned


# How often each step is proposed. Those that fit few values are proposed more than they occur.
STEPS = {
    arithmetic.unary: 9,
    arithmetic.binary: 14,
    arithmetic.divide: 3,
    arithmetic.clip: 1,
    arithmetic.condition: 1,
    arithmetic.select: 3,
    arithmetic.rounding: 1,
    arithmetic.cast: 4,
    arithmetic.through_bfloat16: 1,
    arithmetic.quantize: 2,
    arithmetic.reduce: 7,
    arithmetic.order: 2,
    arithmetic.running_sum: 1,
    arithmetic.softmax: 3,
    arithmetic.normalize: 4,
    arithmetic.spelled_out: 1,
    layers.matmul: 10,
    layers.attention: 1,
    layers.convolve: 16,
    layers.pool: 6,
    movement.transpose: 7,
    movement.reshape: 9,
    movement.slice_: 5,
    movement.split: 1,
    movement.pad: 3,
    movement.concat: 4,
    movement.gather: 3,
    movement.scatter: 1,
    movement.repeat: 2,
    movement.triangle: 1,
    movement.resize: 2,
    movement.positions: 1,
    movement.filter_: 1,
    branch: 2.5,
    loop: 1.5,
}
_SHRINKING = (movement.slice_, movement.filter_, layers.convolve, layers.pool)
