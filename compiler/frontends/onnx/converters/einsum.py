"""Einsum, as matrix products taken from left to right."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from tensorglass.compiler import ops
from tensorglass.compiler.arith.dims import Dim, product
from tensorglass.compiler.frontends.emitter import Tensor, broadcast_sizes
from tensorglass.compiler.frontends.onnx.converters.gathering import pick
from tensorglass.compiler.frontends.onnx.converters.indexing import counter
from tensorglass.compiler.frontends.onnx.node import Node
from tensorglass.compiler.frontends.onnx.registry import converter
from tensorglass.compiler.ir.operator import Term
from tensorglass.compiler.ir.values import Operand

Label = str | int  # a letter, or the place of an axis in "...", counted from the right
_TERM = r"[A-Za-z]*(\.\.\.)?[A-Za-z]*"


@dataclass(frozen=True)
class Labelled:
    x: Tensor
    labels: list[Label]

    @property
    def sizes(self) -> dict[Label, Dim]:
        return dict(zip(self.labels, self.x.type.shape, strict=True))

    def keeping(self, needed: Collection[Label]) -> "Labelled":
        """Sum over the other axes."""
        axes = [axis for axis, label in enumerate(self.labels) if label not in needed]
        kept = [label for label in self.labels if label in needed]
        return Labelled(ops.sum(self.x, axes=axes), kept) if axes else self

    def arranged(self, *groups: Sequence[Label]) -> Tensor:
        """A tensor with one axis for each group of labels."""
        order = [self.labels.index(label) for group in groups for label in group]
        shape = [product(self.sizes[label] for label in group) for group in groups]
        return ops.reshape(ops.transpose(self.x, axes=order), shape=shape)


def labels_of(term: str, unnamed: int) -> list[Label]:
    before, dots, after = term.partition("...")
    return [*before, *(range(-unnamed, 0) if dots else ()), *after]


def parse(node: Node, equation: str, xs: Sequence[Operand]) -> tuple[list[Labelled], list[Label]]:
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    misfit = node.invalid(f"cannot apply {equation!r} to {', '.join(str(x.type) for x in xs)}")
    if len(terms) != len(xs) or not all(re.fullmatch(_TERM, term) for term in (*terms, right)):
        raise misfit
    unnamed = [x.type.rank - len(term.replace(".", "")) for x, term in zip(xs, terms, strict=True)]
    operands = list(map(Labelled, xs, map(labels_of, terms, unnamed)))
    if not arrow:  # the letters that occur once, in alphabetical order
        right = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    wanted = labels_of(right, max(unnamed))
    known = {label for operand in operands for label in operand.labels}
    fit_ranks = all(len(each.labels) == each.x.type.rank for each in operands)
    if not fit_ranks or len(known.intersection(wanted)) != len(wanted):
        raise misfit
    return [on_diagonals(node, each) for each in operands], wanted


def on_diagonals(node: Node, operand: Labelled) -> Labelled:
    """Axes that share a label move together, and become one."""
    sizes, labels = operand.sizes, list(operand.sizes)
    if labels == operand.labels:
        return operand
    x = node.emit(node.fit(operand.x, dict(enumerate(sizes[each] for each in operand.labels))))
    if x.type.shape != tuple(sizes[each] for each in operand.labels):
        raise node.invalid(f"cannot take a diagonal of {x.type}")
    counters = {each: counter(sizes[each], after) for after, each in enumerate(reversed(labels))}
    return Labelled(node.emit(pick(x, [counters[each] for each in operand.labels])), labels)


def contract(node: Node, a: Labelled, b: Labelled, needed: Collection[Label]) -> Labelled:
    a, b = a.keeping({*needed, *b.labels}), b.keeping({*needed, *a.labels})
    shared = [label for label in a.labels if label in b.labels]
    common = {each: broadcast_sizes([a.sizes[each]], [b.sizes[each]])[0] for each in shared}

    def stretched(operand: Labelled) -> Labelled:
        shape = [common.get(label, size) for label, size in operand.sizes.items()]
        x = ops.broadcast_to(node.fit_broadcast(operand.x, shape), shape=shape)
        return Labelled(x, operand.labels)

    batch = [label for label in shared if label in needed]
    summed = [label for label in shared if label not in needed]
    rows, columns = ([label for label in each.labels if label not in shared] for each in (a, b))
    apart = [[label] for label in batch]
    left = stretched(a).arranged(*apart, rows, summed)
    right = stretched(b).arranged(*apart, summed, columns)
    labels, sizes = [*batch, *rows, *columns], a.sizes | b.sizes | common
    result = ops.reshape(ops.matmul(left, right), shape=[sizes[label] for label in labels])
    return Labelled(node.emit(result), labels)


@converter("Einsum")
def einsum(node: Node, *xs: Operand, equation: str) -> Term:
    (result, *others), wanted = parse(node, equation, xs)
    for position, operand in enumerate(others):
        later = [label for each in others[position + 1 :] for label in each.labels]
        result = contract(node, result, operand, {*wanted, *later})
    return result.keeping(wanted).arranged(*([label] for label in wanted))
