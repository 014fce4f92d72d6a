"""Keep images with their channels last, from the first convolution to the last.

Before, (N, C, H, W) throughout:         After:
    a = conv(x, w)                           x_last = transpose(x, axes=(0, 2, 3, 1))
    b = relu(a)                              w_last = transpose(w, axes=(2, 3, 1, 0))
    c = max_pool(b, window=2)                a = conv(x_last, w_last, layout="channels_last")
    return c                                 b = relu(a)
                                             c = max_pool(b, window=2, layout="channels_last")
                                             c_first = transpose(c, axes=(0, 3, 1, 2))
                                             return c_first

With channels last, the channels of one pixel are neighbours in memory, so one vector holds several
of them, however small the image is. A convolution then has the inner loop of a matmul.

Wrapping each convolution in two transposes would cost more than it saves. So we put off the
transpose back until something needs it. An operator that works as well in either layout takes the
converted value as it is, and the next convolution finds its input ready.

Constant folding then removes the transposes of weights. A remark marks each one that stays.
"""

from dataclasses import replace
from typing import Any

from tensorglass.compiler import ops
from tensorglass.compiler.diagnostics.report import Rewrite, is_recording, record_rewrite, remark
from tensorglass.compiler.diagnostics.span import Origins
from tensorglass.compiler.ir.builder import GraphBuilder
from tensorglass.compiler.ir.graph import Binding, GraphFunction
from tensorglass.compiler.ir.operator import Call, Kind, Operator
from tensorglass.compiler.ir.values import Constant, Operand, place_of
from tensorglass.compiler.ops.windows import is_channels_first
from tensorglass.compiler.passes.graph.simplify_algebra import TRANSPOSE_RULES
from tensorglass.compiler.passes.infrastructure.decorators import graph_pass
from tensorglass.compiler.passes.rewriting.describe import describe
from tensorglass.compiler.passes.rewriting.rewriter import is_planned
from tensorglass.compiler.passes.rewriting.rules import rewrite

Order = tuple[int, ...]  # for each axis of the new layout, the axis that it was in the old one

WINDOWED = (ops.conv, ops.max_pool, ops.sum_pool, ops.average_pool)
REDUCTIONS = (ops.sum, ops.prod, ops.max, ops.min, ops.mean)
# Beside the elementwise operators, these work in any layout once their attributes are reordered.
FLEXIBLE = (*REDUCTIONS, ops.pad, ops.slice, ops.concat, ops.gather, ops.normalize)
_LONG_ROW = 16


@graph_pass(opt_level=2)
def ConvertLayout(function: GraphFunction) -> GraphFunction:
    """Give convolutions and pools their channels last, with as few transposes as possible."""
    converter = _Converter(function)
    if not converter.windows or is_planned(function):
        return function
    # The model may have transposes of its own, which cancel with ours.
    converted = rewrite(converter.run(), TRANSPOSE_RULES)
    for binding in converted.bindings:
        if binding.op is ops.transpose and binding.result in converter.reasons:
            reason = converter.reasons[binding.result]
            remark(f"{binding.result.name} is a layout copy: {reason}.", binding.origins)
    return converted


def _slides_channels_first(binding: Binding) -> bool:
    return binding.op in WINDOWED and is_channels_first(binding)


def _pools_long_rows(binding: Binding) -> bool:
    """Then vectors can run along the rows, which beats two transposes."""
    width = binding.result.type.shape[-1]
    is_long = not isinstance(width, int) or width >= _LONG_ROW
    return binding.op is not ops.conv and is_long and binding.attrs["strides"][-1] <= 2


def _is_flexible(binding: Binding) -> bool:
    op = binding.op
    if op is ops.gather:  # with a vector of indices, as in a resize, every axis stays in place
        return binding.args[1].type.rank == 1 and binding.args[0].type.rank > 1
    if not isinstance(op, Operator) or not op.is_trusted:
        return False  # a user's formula may depend on the order of the axes
    return op.kind is Kind.ELEMENTWISE or op in FLEXIBLE


def _puts_channels_first(binding: Binding) -> bool:
    """Whether it is a transpose of the model's own, whose input has the layout that we want."""
    if binding.op is not ops.transpose or binding.result.type.rank < 3:
        return False
    return bool(binding.attrs["axes"] == _inverse(_channels_last(binding.result.type.rank)))


def _channels_last(rank: int) -> Order:
    return (0, *range(2, rank), 1)


def _inverse(order: Order) -> Order:
    """The transpose that puts these axes back in ascending order."""
    return tuple(map(order.index, sorted(order)))


def _reordered(attrs: dict[str, Any], order: Order) -> dict[str, Any]:
    """The attributes of a flexible operator, for an input whose axes are in `order`."""
    for name in attrs.keys() & {"widths", "starts", "stops", "steps"}:
        attrs[name] = tuple(attrs[name][axis] for axis in order)
    if "axis" in attrs:
        attrs["axis"] = order.index(attrs["axis"])
    if "axes" in attrs:
        attrs["axes"] = tuple(map(order.index, attrs["axes"]))
    return attrs


class _Converter:
    def __init__(self, function: GraphFunction) -> None:
        self.function = function
        self.builder = GraphBuilder.for_rewriting(function)
        self.converted: dict[Operand, Operand] = {}  # old values, now computed with channels last
        self.restored: dict[Operand, Operand] = {}  # old values, in their old layout again
        self.copies: dict[tuple[Operand, Order], Operand] = {}  # other operands, transposed
        self.reasons: dict[Operand, str] = {}  # why each transpose of ours is there
        self.leads_to_window: set[Operand] = set()
        self.windows: set[Operand] = set()  # the results of those that must be converted
        params = set(function.params)
        for binding in reversed(function.bindings):
            leads_on = not self.leads_to_window.isdisjoint(binding.results)
            if _slides_channels_first(binding):
                is_alone = binding.args[0] in params and not leads_on
                if not (is_alone and _pools_long_rows(binding)):
                    self.windows.add(binding.result)
            if (leads_on and _is_flexible(binding)) or not self.windows.isdisjoint(binding.results):
                self.leads_to_window.update(binding.args)

    def run(self) -> GraphFunction:
        for binding in self.function.bindings:
            if not self.windows.isdisjoint(binding.results) or self._should_follow(binding):
                self._convert(binding)
            elif _puts_channels_first(binding) and binding.result in self.leads_to_window:
                reason = "the model transposes it"
                source = self._in_old_layout(binding.args[0], reason, binding.origins)
                self.converted[binding.result] = source
            else:
                reason = f"{binding.op.name} needs the channels first"
                args = tuple(
                    self._in_old_layout(arg, reason, binding.origins) for arg in binding.args
                )
                self.builder.bindings.append(replace(binding, args=args))
        producers = self.function.producers()
        reason = "a result has the layout that the caller expects"
        results = tuple(
            self._in_old_layout(each, reason, producers[each].origins if each in producers else ())
            for each in self.function.results
        )
        return replace(self.function, bindings=tuple(self.builder.bindings), results=results)

    def _should_follow(self, binding: Binding) -> bool:
        """Whether to compute a binding in the layout that one of its arguments already has."""
        if not _is_flexible(binding):
            return False
        rank = max((arg.type.rank for arg in binding.args), default=0)
        if not any(arg in self.converted and arg.type.rank == rank for arg in binding.args):
            return False
        # Transposing another argument pays only if that saves a transpose further on.
        is_free = binding.op is ops.gather or all(self._is_free(arg, rank) for arg in binding.args)
        return is_free or binding.result in self.leads_to_window

    def _is_free(self, arg: Operand, rank: int) -> bool:
        if isinstance(arg, Constant) or (arg, _channels_last(rank)) in self.copies:
            return True
        _, channels, *space = (1,) * (rank - arg.type.rank) + arg.type.shape
        is_converted = arg in self.converted and arg.type.rank == rank
        return is_converted or channels == 1 or all(size == 1 for size in space)

    def _convert(self, binding: Binding) -> None:
        assert isinstance(binding.op, Operator)
        rank = max(arg.type.rank for arg in binding.args)
        order = _channels_last(rank)
        orders = [order] * len(binding.args)
        attrs = dict(binding.attrs)
        if binding.op is ops.conv:
            orders[1] = (*range(2, rank), 1, 0)
        elif binding.op is ops.gather:
            orders[1] = (0,)
        if _slides_channels_first(binding):
            attrs["layout"] = "channels_last"
        elif binding.op in FLEXIBLE:
            attrs = _reordered(attrs, order)
        args = [self._in_order(*pair, binding) for pair in zip(binding.args, orders, strict=True)]
        old = binding.result
        call = Call(binding.op, tuple(args), attrs)
        new = self.builder.emit(call, binding.origins, old.name, old.place)
        if is_recording():
            texts = describe([old], [binding]), describe([new], self.builder.bindings[-1:])
            rule = "channels-last" if _slides_channels_first(binding) else "sink-transpose"
            record_rewrite(Rewrite(rule, *texts, binding.origins))
        if new.type.rank == rank:
            self.converted[old] = new
            return
        # A reduction dropped some axes. Often, those that are left are in order already.
        left = tuple(axis for axis in order if axis not in binding.attrs["axes"])
        reason = f"{binding.op.name} leaves its axes out of order"
        self.restored[old] = self._transpose(new, _inverse(left), "first", reason, binding.origins)

    def _in_order(self, arg: Operand, order: Order, user: Binding) -> Operand:
        if arg in self.converted and order == _channels_last(arg.type.rank):
            return self.converted[arg]
        if len(order) == 1 or all(size == 1 for size in arg.type.shape):
            return self._in_old_layout(arg, "", user.origins)
        if (arg, order) not in self.copies:
            reason = f"{user.op.name} takes {arg.name} with its channels last"
            source = self._in_old_layout(arg, reason, user.origins)
            if missing := len(order) - arg.type.rank:
                full_rank = ops.reshape(source, shape=(1,) * missing + arg.type.shape)
                name = self.builder.names.fresh(f"{arg.name}_expanded")
                source = self.builder.emit(full_rank, user.origins, name, place_of(source))
            copy = self.copies[arg, order] = self._transpose(
                source, order, "last", reason, user.origins
            )
            if isinstance(arg, Constant):
                self.reasons.pop(copy, None)
        return self.copies[arg, order]

    def _in_old_layout(self, arg: Operand, reason: str, origins: Origins) -> Operand:
        if arg in self.converted and arg not in self.restored:
            back = _inverse(_channels_last(arg.type.rank))
            self.restored[arg] = self._transpose(
                self.converted[arg], back, "first", reason, origins
            )
        return self.restored.get(arg, arg)

    def _transpose(
        self, source: Operand, order: Order, suffix: str, reason: str, origins: Origins
    ) -> Operand:
        name = self.builder.names.fresh(f"{source.name.removesuffix('_expanded')}_{suffix}")
        copy = self.builder.emit(ops.transpose(source, axes=order), origins, name, place_of(source))
        self.reasons[copy] = reason
        return copy
