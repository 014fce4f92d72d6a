"""If, Loop and Scan: the operators whose attributes are graphs."""

from collections.abc import Sequence

from tensorglass.compiler import ops
from tensorglass.compiler.arith.dims import Dim, as_dim
from tensorglass.compiler.arith.expr import Var, apply
from tensorglass.compiler.frontends.emitter import Tensor, plainest
from tensorglass.compiler.frontends.onnx.branching import branch
from tensorglass.compiler.frontends.onnx.converters.elementwise import as_dtype, clamp
from tensorglass.compiler.frontends.onnx.converters.indexing import cut
from tensorglass.compiler.frontends.onnx.looping import TRUE, Outcome, repeat
from tensorglass.compiler.frontends.onnx.node import Node, Subgraph
from tensorglass.compiler.frontends.onnx.registry import converter
from tensorglass.compiler.ir.values import MAX_ELEMENTS, Operand
from tensorglass.compiler.ops.checks import as_axis


def one_number(node: Node, x: Operand, dtype: str, what: str) -> Operand:
    if x.type.dtype != dtype or any(isinstance(dim, int) and dim != 1 for dim in x.type.shape):
        raise node.invalid(f"needs one {dtype} as its {what}, but got {x.type}")
    return node.emit(node.reshape(x, ())) if x.type.rank else x


def require_counts(node: Node, body: Subgraph, inputs: int, outputs: int) -> None:
    takes, gives = len(body.proto.input), len(body.proto.output)
    if (takes, gives) != (inputs, outputs):
        raise node.invalid(
            f"needs a graph with {inputs} input(s) and {outputs} output(s), "
            f"but has one with {takes} and {gives}"
        )


def element(x: Tensor, position: Dim, axis: int = 0) -> Tensor:
    return ops.gather(x, ops.sizes(values=position), axis=axis)


def flipped(x: Tensor) -> Tensor:
    return cut(x, {0: (-1, None, -1)})


def stacked(xs: Sequence[Tensor]) -> Tensor:
    return ops.concat(*(ops.reshape(x, shape=(1, *x.type.shape)) for x in xs), axis=0)


@converter("If")
def if_(
    node: Node, condition: Operand, *, then_branch: Subgraph, else_branch: Subgraph
) -> list[Operand]:
    """Under a condition that is known now, the other branch may make no sense, and is not read."""
    for arm in (then_branch, else_branch):
        require_counts(node, arm, 0, len(node.proto.output))
    test = one_number(node, condition, "bool", "condition")
    if (known := node.values.of(test)) is not None:
        return then_branch.emit() if known.item() else else_branch.emit()
    return branch(node, test, then_branch.emit, else_branch.emit)


def trip_count(node: Node, limit: Operand | None) -> Dim:
    if limit is None:
        return MAX_ELEMENTS
    limit = one_number(node, limit, "i64", "trip count")
    if (known := node.values.of(limit)) is None:
        return node.read_size(clamp(limit, 0, MAX_ELEMENTS), "trips")
    count = known.item()
    return as_dim(apply("max", min(count, MAX_ELEMENTS) if type(count) is int else count, 0))


@converter("Loop")
def loop(
    node: Node,
    limit: Operand | None = None,
    condition: Operand | None = None,
    *initial: Operand,
    body: Subgraph,
) -> list[Operand]:
    """As in ONNX Runtime, the body's condition can end the loop even if the node is given none."""
    carried = len(initial)
    require_counts(node, body, 2 + carried, 1 + max(len(node.proto.output), carried))
    # During a trip the condition is true. It keeps the shape in which it was given.
    ones = () if condition is None else (1,) * condition.type.rank

    def trip(number: Var, states: Sequence[Operand]) -> Outcome:
        counter, holds = ops.sizes(values=number), ops.reshape(TRUE, shape=ones)
        go, *results = body.emit(node.emit(counter), node.emit(holds), *states)
        go = one_number(node, go, "bool", "body's condition")
        return Outcome(results[:carried], results[carried:], go)

    go = TRUE if condition is None else one_number(node, condition, "bool", "condition")
    end = repeat(node, trip_count(node, limit), initial, trip, go)
    return [*end.states, *end.rows]


def one_each(node: Node, name: str, values: Sequence[int] | None, count: int) -> Sequence[int]:
    if values is not None and len(values) != count:
        raise node.invalid(f"has {len(values)} {name} for {count} tensor(s)")
    return [0] * count if values is None else values


def states_and_scanned(
    node: Node, inputs: Sequence[Operand], scanned: int, body: Subgraph
) -> tuple[Sequence[Operand], Sequence[Operand]]:
    if not 1 <= scanned <= len(inputs):
        raise node.invalid(f"cannot scan {scanned} of its {len(inputs)} input(s)")
    require_counts(node, body, len(inputs), max(len(node.proto.output), len(inputs) - scanned))
    return inputs[:-scanned], inputs[-scanned:]


def common_length(node: Node, xs: Sequence[Operand], axes: Sequence[int]) -> Dim:
    length = plainest(
        [x.type.shape[as_axis(axis, x.type.rank)] for x, axis in zip(xs, axes, strict=True)]
    )
    for x, axis in zip(xs, axes, strict=True):
        if node.fit(x, {axis: length}).type.shape[axis] != length:
            raise node.invalid(f"needs the length {length} on axis {axis} of {x.type}")
    return length


@converter("Scan", since=9)
def scan(
    node: Node,
    *inputs: Operand,
    body: Subgraph,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] | None = None,
    scan_input_directions: Sequence[int] | None = None,
    scan_output_axes: Sequence[int] | None = None,
    scan_output_directions: Sequence[int] | None = None,
) -> list[Tensor]:
    initial, xs = states_and_scanned(node, inputs, num_scan_inputs, body)
    axes = one_each(node, "scan_input_axes", scan_input_axes, len(xs))
    directions = one_each(node, "scan_input_directions", scan_input_directions, len(xs))
    length = common_length(node, xs, axes)

    def trip(number: Var, states: Sequence[Operand]) -> Outcome:
        elements = [
            node.emit(element(x, length - 1 - number if is_backward else number, axis))
            for x, axis, is_backward in zip(xs, axes, directions, strict=True)
        ]
        results = body.emit(*states, *elements)
        return Outcome(results[: len(states)], results[len(states) :])

    end = repeat(node, length, initial, trip)
    places = one_each(node, "scan_output_axes", scan_output_axes, len(end.rows))
    orders = one_each(node, "scan_output_directions", scan_output_directions, len(end.rows))
    return [*end.states, *map(arranged, end.rows, places, orders)]


def arranged(stack: Tensor, axis: int, is_backward: int) -> Tensor:
    """Move the axis of the trips from the front to `axis`."""
    stack = flipped(stack) if is_backward else stack
    order = list(range(1, stack.type.rank))
    order.insert(as_axis(axis, stack.type.rank), 0)
    return ops.transpose(stack, axes=order) if axis else stack


@converter("Scan")
def batched_scan(
    node: Node,
    lengths: Operand | None,
    *inputs: Operand,
    body: Subgraph,
    num_scan_inputs: int,
    directions: Sequence[int] | None = None,
) -> list[Operand]:
    """In opset 8 every input has a batch axis first, and each example is scanned on its own."""
    initial, xs = states_and_scanned(node, inputs, num_scan_inputs, body)
    batch = common_length(node, inputs, [0] * len(inputs))
    longest = common_length(node, xs, [1] * len(xs))

    def trip(example: Var, _: Sequence[Operand]) -> Outcome:
        states = [node.emit(element(state, example)) for state in initial]
        own = [node.emit(element(x, example)) for x in xs]
        if lengths is not None:
            length = node.read_size(as_dtype(element(lengths, example), "i64"), "length")
            own = [node.emit(node.fit(cut(x, {0: (0, length, 1)}), {0: length})) for x in own]
        results = scan(
            node,
            *states,
            *own,
            body=body,
            num_scan_inputs=len(xs),
            scan_input_directions=directions,
        )
        results[len(states) :] = [lengthened(node, y, longest) for y in results[len(states) :]]
        return Outcome((), list(map(node.emit, results)))

    return list(repeat(node, batch, (), trip).rows)


def lengthened(node: Node, x: Tensor, length: Dim) -> Tensor:
    missing = apply("max", length - x.type.shape[0], 0)
    widths = [(0, missing)] + [(0, 0)] * (x.type.rank - 1)
    return node.fit(ops.pad(x, widths=widths), {0: length})
