"""What the view says about nodes, groups and edges."""

import re
from collections import Counter
from collections.abc import Mapping

from tensorglass.compiler.ir.values import Constant, Operand
from tensorglass.runtime.core.wording import counted
from tensorglass.workbench.views.graph.groups import Group, Item
from tensorglass.workbench.views.graph.nodes import Change, Node
from tensorglass.workbench.views.graph.snapshot import Snapshot

SIGNS: dict[Change, str] = {"added": "+", "removed": "\N{MINUS SIGN}", "changed": "~"}
MOST_LISTED = 6


def shape_of(operand: Operand) -> str:
    """A short form of the type: `f32[batch_size, 8]` is `f32[bat…,8]`."""
    return re.sub(r"\b([^\W\d]\w\w)\w{4,}", r"\1…", str(operand.type)).replace(" ", "")


def changes_in(item: Item) -> Counter[Change]:
    """How many nodes and fused groups were added, removed and changed, the item included."""
    items: list[Item] = [*item.groups(), *item.nodes] if isinstance(item, Group) else [item]
    return Counter(each.change for each in items if each.change)


def summary_of(root: Group) -> list[tuple[str, str]]:
    counts = {
        "node": Counter(node.change for node in root.nodes),
        "fused group": Counter(group.change for group in root.groups()),
    }
    return [
        (change, f"{counted(count, noun)} {change}")
        for change in SIGNS
        for noun, counter in counts.items()
        if (count := counter[change])
    ]


def marks(changes: Mapping[Change, int], with_counts: bool) -> str:
    present = (change for change in SIGNS if changes.get(change))
    return " ".join(f"{SIGNS[each]}{changes[each] if with_counts else ''}" for each in present)


def heading_of(item: Item) -> str:
    """For an operator, much what the text form has."""
    if isinstance(item, Group):
        return item.label
    results = ", ".join(f"{value.name}: {value.type}" for value in item.results)
    if item.binding is None:
        return results
    args = _listed([_operand(arg) for arg in item.args])
    attrs = [f"{name}={value}" for name, value in item.binding.attrs.items()]
    return f"{results} = {item.title}({', '.join(filter(None, [args, *attrs]))})"


def facts_of(item: Item, snapshot: Snapshot) -> list[str]:
    if isinstance(item, Group):
        names = Counter(n.title for n in item.nodes if n.binding and n.change != "removed")
        contents = _listed([f"{count:,} {name}" for name, count in names.most_common()])
        kind = {"fused": "one kernel", "repeat": f"{item.copies} like modules"}.get(item.kind)
        return list(filter(None, [kind, contents]))
    if item.binding is None:
        return [item.kind]
    path = snapshot.tree.places[item].path
    module = ".".join(level.label for level in path if level.kind == "module")
    origins = _listed([span.label for span in item.origins], 2)
    return [
        *([f"in {module}"] if module and module not in origins.replace("/", ".") else []),
        f"from {origins}" if origins else "no origin",
        *([f"computed by {item.callee.name}"] if item.callee else []),
    ]


def reason_for(value: Operand, producer: Node, snapshot: Snapshot) -> str:
    """Why a value goes through memory, or why it need not."""
    if producer.kind == "input":
        return "It is an input, so it is in memory already."
    if snapshot.fusion is not None and value.name in snapshot.fusion:
        return snapshot.fusion[value.name].message
    if not producer.is_stored:
        return "It is inside a fused function that FuseOps did not make."
    if snapshot.fusion is None:
        return "Nothing is fused yet: FuseOps has not run by this step."
    return "It goes to memory. FuseOps considers only operators with a formula and a reader."


def _operand(operand: Operand) -> str:
    if not isinstance(operand, Constant):
        return operand.name
    if operand.data.size == 1:
        return str(operand.data.flat[0])
    return f"const {shape_of(operand)}"


def _listed(texts: list[str], most: int = MOST_LISTED) -> str:
    rest = len(texts) - most
    return ", ".join(texts[:most]) + (f" and {rest:,} more" if rest > 0 else "")
