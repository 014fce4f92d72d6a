"""Deciding which bindings share a kernel.

A group has one result, and at most one *anchor*: a matmul, convolution, reduction or row
operator, whose loops the kernel is built around. Elementwise consumers of the anchor become its
epilogue, applied just before the store. Index maps that feed it become part of its indices.

The walk goes backwards, so when a binding is reached, all of its consumers have their groups. It
joins theirs if they share one and no rule objects. Otherwise its result goes through memory.
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from tensorglass.compiler import ops
from tensorglass.compiler.arith.expr import as_expr
from tensorglass.compiler.arith.simplifier import can_prove
from tensorglass.compiler.diagnostics.report import (
    Remark,
    Rewrite,
    is_recording,
    record_remark,
    record_rewrite,
)
from tensorglass.compiler.diagnostics.span import merge_origins
from tensorglass.compiler.ir.graph import Binding, GraphFunction
from tensorglass.compiler.ir.operator import Kind, Operator
from tensorglass.compiler.ir.values import Operand, place_of
from tensorglass.compiler.ops.windows import is_channels_first
from tensorglass.compiler.passes.rewriting.describe import describe

ANCHORS = (Kind.CONTRACTION, Kind.REDUCTION, Kind.ROW)
MAX_GROUP_SIZE = 32
MAX_INDEX_MAPS = 4  # on one path: each reshape can multiply the size of an index expression
LONG_ROW = 64  # elements

_RULE_NAMES = {
    **dict.fromkeys(ANCHORS, "take-epilogue"),
    Kind.INDEX_MAP: "fold-index-map",
    Kind.ELEMENTWISE: "inline-elementwise",
    Kind.SELECTION: "inline-selection",
}


@dataclass(eq=False)
class Group:
    members: list[Binding] = field(default_factory=list)  # in reverse order
    anchor: Binding | None = None


@dataclass(frozen=True)
class Seat:
    """Where a binding sits in its group."""

    binding: Binding
    group: Group
    # Element i of the group's result needs just element i of this, as in an epilogue.
    is_aligned: bool = True
    feeds: Binding | None = None  # the anchor, if it reads this through any number of members
    is_first_operand: bool = False  # whether the anchor reads it as that
    index_maps: int = 0  # how many lie between this and the group's result


def kind_of(binding: Binding) -> Kind:
    op = binding.op
    is_plain = isinstance(op, Operator) and op.compute is not None and not op.has_effects
    return op.kind if isinstance(op, Operator) and is_plain else Kind.OPAQUE


def find_groups(function: GraphFunction, forbidden: Collection[str]) -> list[list[Binding]]:
    """Partition the bindings. Groups come in the order of their last members."""
    consumers, returned = function.consumers(), set(function.results)
    epilogues = _possible_epilogues(function)
    seats: dict[int, Seat] = {}
    groups: list[Group] = []
    decisions = []
    for binding in reversed(function.bindings):
        value = binding.results[0] if binding.results else None
        readers = [seats[id(user)] for user in consumers[value]] if value else []
        seat = None
        if readers and value:
            objection = "it is a result of the function" if value in returned else None
            objection = objection or _objection(binding, readers, value in epilogues)
            objection = objection or ("you forbade it" if value.name in forbidden else None)
            seat = None if objection else _join(binding, readers)
            decisions.append((binding, readers, objection))
        if seat is None:
            seat = Seat(binding, Group())
            groups.append(seat.group)
        seat.group.members.append(binding)
        if kind_of(binding) in ANCHORS:
            seat.group.anchor = binding
        seats[id(binding)] = seat
    for decision in reversed(decisions) if is_recording() else ():
        _explain(*decision)
    return [group.members[::-1] for group in reversed(groups)]


def lone_operators(function: GraphFunction, forbidden: Collection[str]) -> list[list[Binding]]:
    """The groups without fusion: each binding alone, but a product with its `unpack_panels`.

    That only says where the weights lie. As a kernel, it would copy them all on every call.
    """
    uses = Counter(function.operands())
    unpackings: dict[Operand, Binding] = {
        each.result: each
        for each in function.bindings
        if each.op is ops.unpack_panels and each.result.name not in forbidden
    }
    groups = {id(binding): [binding] for binding in function.bindings}
    for product in (each for each in function.bindings if kind_of(each) is Kind.CONTRACTION):
        for arg in product.args:
            if arg in unpackings and uses[arg] == 1 and place_of(arg) == product.result.place:
                groups[id(product)][:0] = groups.pop(id(unpackings[arg]))
    return list(groups.values())


def _explain(binding: Binding, readers: list[Seat], objection: str | None) -> None:
    value, name = binding.results[0], binding.op.name
    into = " and ".join(dict.fromkeys(reader.binding.op.name for reader in readers))
    size = f"{value.type.nbytes:,}" if value.type.is_static else value.type.nbytes
    if objection:
        message = f"{name} is not fused into {into}, so {size} bytes go to memory: {objection}."
    else:
        message = f"{name} is fused into {into}, so {size} bytes are never stored."
        reader = readers[0].binding
        apart = f"{describe([value], [binding])}; {describe(reader.results, [reader])}"
        joined = describe(reader.results, [binding, reader])
        origins = merge_origins([binding.origins, reader.origins])
        record_rewrite(Rewrite(_RULE_NAMES[kind_of(binding)], apart, joined, origins))
    record_remark(Remark(message, binding.origins, "fusion", value.name, is_taken=not objection))


def _possible_epilogues(function: GraphFunction) -> set[Operand]:
    """The anchors' results, and the elementwise results that follow on from them."""
    found: set[Operand] = set()
    for binding in function.bindings:
        follows = kind_of(binding) is Kind.ELEMENTWISE and any(
            arg in found and arg.type.shape == binding.result.type.shape for arg in binding.args
        )
        if follows or kind_of(binding) in ANCHORS:
            found.add(binding.result)
    return found


def _reads_aligned(reader: Seat, binding: Binding) -> bool:
    is_elementwise = kind_of(reader.binding) is Kind.ELEMENTWISE
    same_shape = reader.binding.result.type.shape == binding.result.type.shape
    return reader.is_aligned and is_elementwise and same_shape


def _anchor_fed_by(reader: Seat) -> Binding | None:
    return reader.binding if kind_of(reader.binding) in ANCHORS else reader.feeds


def _objection(binding: Binding, readers: list[Seat], is_epilogue: bool) -> str | None:
    """Why a binding should not join the group of its readers, or None."""
    kind, reader, group = kind_of(binding), readers[0], readers[0].group
    root = group.members[0]
    if kind is Kind.OPAQUE:
        return f"{binding.op.name} is opaque to fusion"
    if any(other.group is not group for other in readers):
        return f"{len({other.group for other in readers})} different kernels read it"
    if kind_of(root) is Kind.OPAQUE:
        return f"{root.op.name} is opaque to fusion"
    if binding.result.place != root.result.place:
        return f"it is placed on {binding.result.place}, and that kernel on {root.result.place}"
    if isinstance(root.op, Operator) and root.op.is_view:
        return f"{root.op.name} needs no kernel, as it moves no data"
    if len(group.members) >= MAX_GROUP_SIZE and binding.op is not ops.unpack_panels:
        return f"that kernel has its limit of {MAX_GROUP_SIZE} operators"
    is_aligned = all(_reads_aligned(other, binding) for other in readers)
    if len(readers) > 1 and not is_aligned:
        return "it is read at several positions, and would be computed for each"
    if kind is Kind.INDEX_MAP:
        anchor = _anchor_fed_by(reader)
        if anchor and _moves_last_axis(binding) and _is_first_operand(binding, reader):
            if _reads_channels_as_vectors(anchor):
                return f"{anchor.op.name} would gather its vectors, once for each place in a window"
            if _rereads_long_rows(anchor):
                return f"{anchor.op.name} would read across its rows, once for each panel"
        is_deep = reader.index_maps >= MAX_INDEX_MAPS
        return f"{MAX_INDEX_MAPS} index maps follow it already" if is_deep else None
    if is_aligned:
        if kind in ANCHORS and group.anchor:
            return f"that kernel is already built around a {group.anchor.op.name}"
        return None
    return _objection_to_recomputing(binding, reader, is_epilogue)


def _moves_last_axis(index_map: Binding) -> bool:
    order = index_map.attrs.get("axes", ())
    return bool(order and order[-1] != len(order) - 1)


def _is_first_operand(binding: Binding, reader: Seat) -> bool:
    if kind_of(reader.binding) in ANCHORS:
        return reader.binding.args[0] is binding.result
    return reader.is_first_operand


def _rereads_long_rows(anchor: Binding) -> bool:
    """A register tile goes over its first operand many times, and along the last axis."""
    if kind_of(anchor) is not Kind.CONTRACTION or is_channels_first(anchor):
        return False
    sizes = (*anchor.args[0].type.shape[-1:], *anchor.result.type.shape[-1:])
    return not any(isinstance(size, int) and size < LONG_ROW for size in sizes)


def _reads_channels_as_vectors(anchor: Binding) -> bool:
    """Pools and depthwise convolutions do. Other convolutions load one number at a time."""
    groups = anchor.attrs.get("groups", 1)
    is_depthwise = groups > 1 and groups == anchor.args[0].type.shape[-1]
    return anchor.attrs.get("layout") == "channels_last" and (
        is_depthwise or "window" in anchor.attrs
    )


def _objection_to_recomputing(binding: Binding, reader: Seat, is_epilogue: bool) -> str | None:
    """A binding that is not aligned is computed anew wherever one of its elements is read."""
    anchor = _anchor_fed_by(reader)
    if anchor and (kind_of(anchor) is not Kind.REDUCTION or is_epilogue):
        return f"it would be computed again each time that {anchor.op.name} reads an element"
    if is_epilogue:
        return "it ends a kernel of its own, whose elements are read in another order"
    if kind_of(reader.binding) is Kind.SELECTION:
        return f"{reader.binding.op.name} may read an element many times"
    size, reads = binding.result.type.size, reader.binding.result.type.size
    if reader.binding is not anchor and not can_prove(as_expr(reads) <= size):
        return f"its {size} elements are broadcast to {reads}, and would be computed for each"
    return None


def _join(binding: Binding, readers: list[Seat]) -> Seat:
    reader = readers[0]
    index_maps = reader.index_maps + (kind_of(binding) is Kind.INDEX_MAP)
    is_aligned = all(_reads_aligned(other, binding) for other in readers)
    is_first = _is_first_operand(binding, reader)
    return Seat(binding, reader.group, is_aligned, _anchor_fed_by(reader), is_first, index_maps)
