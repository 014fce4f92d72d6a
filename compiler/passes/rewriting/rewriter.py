"""The walk behind nearly every graph pass: offer each binding, in order, for replacement.

Definitions precede uses, so when a binding's turn comes, all that it depends on is final. One
forward walk is therefore enough, provided that the bindings of a replacement get their turn too.

The rewriter does the bookkeeping that is easy to forget. It checks the replacement's type, keeps
the result's name and device, removes what the replacement left unused, and hands on the origins of
all that is gone.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from tensorglass.compiler.diagnostics.errors import DiagnosticError, ShapeError, located_at
from tensorglass.compiler.diagnostics.report import Rewrite, is_recording, record_rewrite, remark
from tensorglass.compiler.diagnostics.span import Origins, merge_origins
from tensorglass.compiler.ir.builder import GraphBuilder
from tensorglass.compiler.ir.graph import Binding, GraphFunction
from tensorglass.compiler.ir.operator import Operator, Term, as_tensor
from tensorglass.compiler.ir.values import Operand, Value
from tensorglass.compiler.passes.rewriting.describe import describe
from tensorglass.runtime.core.errors import BadTypeError
from tensorglass.runtime.core.once import cached_property

# One binding may set off this many rewrites, plus one for each binding of its function.
MAX_REWRITES = 1000


@dataclass(frozen=True)
class Replacement:
    rule: str  # the name under which the rewrite is recorded
    terms: tuple[Term, ...]  # one for each result of the binding
    matched: tuple[Value, ...] = ()  # the other values that the rule looked into


@dataclass(eq=False)
class _Node:
    binding: Binding
    # Its origins, and the nodes whose origins it inherits. They are joined only at the end:
    # joining at each step would take quadratic time on a long chain that collapses.
    heritage: list[Origins | _Node]
    position: int = 0
    is_dead: bool = False


def is_planned(function: GraphFunction) -> bool:
    """Whether its values have places in memory, which any change of lifetimes could invalidate."""
    return any(value.offset is not None for each in function.bindings for value in each.results)


def with_args(binding: Binding, replaced: dict[Operand, Operand]) -> Binding:
    if not any(arg in replaced for arg in binding.args):
        return binding
    return replace(binding, args=tuple(replaced.get(arg, arg) for arg in binding.args))


class Rewriter:
    """The state of one walk. A visitor may ask it about the graph as rewritten so far."""

    def __init__(self, function: GraphFunction) -> None:
        if not isinstance(function, GraphFunction):
            raise BadTypeError(
                f"Expected a graph function, but got a value of type {type(function).__name__}.",
                remedy="Rewrite inside a @graph_pass, which is given each function in turn.",
            )
        self.function = function
        self._params = set(function.params)
        self._uses = Counter(function.operands())
        self._done: list[_Node] = []
        self._producers: dict[Operand, _Node] = {}
        self._replaced: dict[Operand, Operand] = {}
        self._unnamed: set[Value] = set()  # made in this walk, and called after their operators
        self._has_changed = False

    def producer(self, operand: Operand) -> Binding | None:
        """The binding that computes `operand`, or None for a parameter or a constant."""
        node = self._producers.get(operand)
        return node.binding if node else None

    def count_uses(self, operand: Operand) -> int:
        """How many times it is an argument or a result, anywhere in the function."""
        return self._uses[operand]

    def run(self, visit: Callable[[Binding], Replacement | None], once: bool) -> GraphFunction:
        if is_planned(self.function):
            remark(f"{self.function.name} is left alone: its memory is already planned.")
            return self.function
        for binding in self.function.bindings:
            self._settle(_Node(binding, [binding.origins]), visit, once)
        if not self._has_changed:
            return self.function
        bindings = tuple(_with_origins(node) for node in self._done if not node.is_dead)
        results = tuple(self._replaced.get(result, result) for result in self.function.results)
        return replace(self.function, bindings=bindings, results=results)

    def _settle(
        self, first: _Node, visit: Callable[[Binding], Replacement | None], once: bool
    ) -> None:
        """Rewrite one of the original bindings, and whatever replaces it, until nothing applies."""
        waiting = [first]
        fired: list[str] = []
        while waiting:
            node = waiting.pop()
            node.binding = with_args(node.binding, self._replaced)
            replacement = None if once and fired else visit(node.binding)
            if replacement is None:
                node.position = len(self._done)
                self._done.append(node)
                self._producers.update(dict.fromkeys(node.binding.results, node))
                continue
            fired.append(replacement.rule)
            if len(fired) > MAX_REWRITES + len(self.function.bindings):
                raise DiagnosticError(
                    f"Rewriting never ends: {', '.join(dict.fromkeys(fired[-100:]))} "
                    "keeps applying to its own result.",
                    next(iter(first.binding.origins), None),
                    "Add a guard, or pass once=True to leave replacements as they are.",
                )
            waiting += reversed(self._replace(node, replacement))

    def _replace(self, root: _Node, replacement: Replacement) -> list[_Node]:
        """Take `root` out of the graph, and return the new nodes that go in its place."""
        self._has_changed = True
        old = root.binding
        bindings, results = self._build(old, replacement)
        self._uses.update(arg for binding in bindings for arg in binding.args)
        for value, result in zip(old.results, results, strict=True):
            if result != value:
                self._replaced[value] = result
                self._uses[result] += self._uses.pop(value, 0)

        matched = [self._producers[value] for value in replacement.matched]
        gone = sorted({*matched, *self._release(old.args)}, key=lambda node: node.position)
        heritage = [*(node if node.is_dead else node.binding.origins for node in gone), root]
        for result in results:
            if survivor := self._producers.get(result):
                survivor.heritage += heritage
        if is_recording():
            before = [*(node.binding for node in gone if node in matched), old]
            origins = merge_origins(binding.origins for binding in before)
            texts = describe(old.results, before), describe(results, bindings)
            record_rewrite(Rewrite(replacement.rule, *texts, origins))
        return [_Node(binding, list(heritage)) for binding in bindings]

    @cached_property
    def _builder(self) -> GraphBuilder:
        return GraphBuilder.for_rewriting(self.function)

    def _build(self, old: Binding, replacement: Replacement) -> tuple[list[Binding], list[Operand]]:
        """The bindings and results of a replacement, checked against what they replace."""
        bindings = self._builder.bindings = []
        results = []
        try:
            with located_at(old.origins):
                if len(replacement.terms) != len(old.results):
                    raise ShapeError(
                        f"{len(old.results)} result(s) need as many terms.",
                        remedy="Return a tuple with a term for each result of the binding.",
                    )
                for value, term in zip(old.results, replacement.terms, strict=True):
                    tensor = as_tensor(term, value.type.dtype)
                    # A convolution that replaces a multiply should not be called `multiply`.
                    is_misnamed = value in self._unnamed and getattr(tensor, "op", None) != old.op
                    name = None if is_misnamed else value.name
                    result = self._builder.emit(tensor, old.origins, name, value.place)
                    results.append(self._replaced.get(result, result))
                    _require_same_type(value, result)
                self._require_defined(bindings, results)
        except DiagnosticError as error:
            first, *others = error.diagnostics
            message = f"The rule {replacement.rule} made a bad replacement. {first.message}"
            raise ShapeError(message, first.span, first.remedy, others) from error
        names = {value.name for value in old.results}
        self._unnamed.update(each.result for each in bindings if each.result.name not in names)
        return bindings, results

    def _require_defined(self, bindings: Sequence[Binding], results: Sequence[Operand]) -> None:
        new = {binding.result for binding in bindings}
        args = [arg for binding in bindings for arg in binding.args]
        # A new root has the old one's name, so it does not count as defined for the arguments.
        for operands, defined in ((args, new - {*results}), (results, new)):
            for operand in operands:
                known = operand in defined or operand in self._producers or operand in self._params
                if isinstance(operand, Value) and not known:
                    raise ShapeError(
                        f"It uses {operand.name}, which is not defined at that point.",
                        remedy="Build it from the binding's arguments and from earlier values.",
                    )

    def _release(self, args: Iterable[Operand]) -> list[_Node]:
        """Give up one use of each argument, and remove the bindings that this leaves unused."""
        dead = []
        released = list(args)
        while released:
            operand = released.pop()
            self._uses[operand] -= 1
            node = self._producers.get(operand)
            if node is None or self._uses[operand]:
                continue
            if isinstance(node.binding.op, Operator) and not node.binding.op.has_effects:
                node.is_dead = True
                del self._producers[operand]
                dead.append(node)
                released += node.binding.args
        return dead


def _require_same_type(value: Value, result: Operand) -> None:
    if result.type != value.type:
        raise ShapeError(
            f"{value.name} is {value.type}, but would become {result.type}.",
            remedy="Add a guard with `when`, or broadcast or cast the replacement.",
        )


def _with_origins(node: _Node) -> Binding:
    groups: list[Origins] = []
    seen: set[_Node] = set()
    waiting = node.heritage[::-1]
    while waiting:
        part = waiting.pop()
        if not isinstance(part, _Node):
            groups.append(part)
        elif part not in seen:
            seen.add(part)
            waiting += reversed(part.heritage)
    return (
        node.binding if len(groups) == 1 else replace(node.binding, origins=merge_origins(groups))
    )


def rewrite_bindings(
    function: GraphFunction,
    visit: Callable[[Binding, Rewriter], Term | tuple[Term, ...] | None],
    *,
    once: bool = False,
) -> GraphFunction:
    """Call `visit(binding, graph)` on each binding. It returns a replacement, or None to keep it.

    `graph.producer(value)` and `graph.count_uses(value)` tell it about the surroundings. It is
    called on the bindings of its own replacements too, unless `once` is set.
    """
    rewriter = Rewriter(function)
    name = getattr(visit, "__name__", "visit").strip("_<>").replace("_", "-")

    def replacement_for(binding: Binding) -> Replacement | None:
        answer = visit(binding, rewriter)
        if answer is None or any(answer is result for result in binding.results):
            return None
        return Replacement(name, answer if isinstance(answer, tuple) else (answer,))

    return rewriter.run(replacement_for, once)
