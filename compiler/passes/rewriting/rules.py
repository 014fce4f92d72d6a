"""Rules are named rows: what to look for, what to put in its place, and when.

x = wildcard("x")
RULES = [Rule("double-negation", before=negative(negative(x)), after=x)]

@graph_pass
def Tidy(function):
    return rewrite(function, RULES)
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from tensorglass.compiler.ir.graph import Binding, GraphFunction
from tensorglass.compiler.ir.operator import Call, Term
from tensorglass.compiler.passes.rewriting.patterns import (
    Match,
    Wildcard,
    fill,
    find_matches,
    parts_of,
)
from tensorglass.compiler.passes.rewriting.rewriter import Replacement, Rewriter
from tensorglass.runtime.core.errors import BadTypeError, BadValueError


@dataclass(frozen=True, eq=False)
class Rule:
    """Replace `before` with `after`, if `when(match)` holds. `after` may also take the match."""

    name: str
    before: Call
    # A term over the same wildcards, or a function of the match, which may return None to refuse.
    after: Term | Wildcard | Callable[[Match], Term | Wildcard | None]
    when: Callable[[Match], object] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.before, Call):
            raise BadTypeError(
                f"The pattern of the rule {self.name} is `{self.before!r}`, not a call.",
                remedy="Apply an operator to wildcards, as in ops.add(x, 0).",
            )
        parts = list(parts_of(self.before))
        for call in (part for part in parts if isinstance(part, Call)):
            self._require_possible(call)
        for part in parts_of(self.after):
            if isinstance(part, Wildcard) and part not in parts:
                raise BadValueError(
                    f"The rule {self.name} uses {part} in `after`, but not in `before`.",
                    remedy="Use only wildcards that the pattern gives a value to.",
                )

    def _require_possible(self, call: Call) -> None:
        """A misspelt pattern would never match, and nobody would be told why."""
        required = dict.fromkeys(call.op.defaults)
        try:
            call.op.signature.bind(*call.args, **(required | call.attrs))
        except TypeError as error:
            raise BadTypeError(
                f"The rule {self.name} calls {call.op.name} wrongly: {error}.",
                remedy=f"Write {call.op.name}({', '.join(call.op.signature.parameters)}).",
            ) from None

    def apply(self, binding: Binding, graph: Rewriter) -> Replacement | None:
        for match in find_matches(self.before, binding, graph):
            if self.when is None or self.when(match):
                after = self.after(match) if callable(self.after) else self.after
                if after is not None:
                    return Replacement(self.name, (fill(after, match.found),), match.inner_values)
        return None


def rewrite(
    function: GraphFunction, rules: Iterable[Rule] | Rule, *, once: bool = False
) -> GraphFunction:
    """Apply the first rule that fits to each binding and, unless `once`, to its replacement."""
    by_operator: defaultdict[object, list[Rule]] = defaultdict(list)
    for rule in rules if isinstance(rules, Iterable) else [rules]:
        if not isinstance(rule, Rule):
            raise BadTypeError(
                f"Expected a Rule, but got {rule!r}.",
                remedy="Make one with Rule(name, before=..., after=...).",
            )
        by_operator[rule.before.op].append(rule)
    rewriter = Rewriter(function)

    def first_replacement(binding: Binding) -> Replacement | None:
        replacements = (rule.apply(binding, rewriter) for rule in by_operator[binding.op])
        return next(filter(None, replacements), None)

    return rewriter.run(first_replacement, once)
