"""Visiting and rebuilding expressions. A shared subexpression is handled once."""

from collections.abc import Callable, Iterator, Mapping

from tensorglass.compiler.arith.expr import Apply, Cast, Expr, ExprLike, Load, Ramp, Var, as_expr


def subexpressions(*roots: Expr, only: Callable[[Expr], bool] | None = None) -> Iterator[Expr]:
    """Yield every distinct node, operands before their users. `only` prunes the search."""
    seen: set[Expr] = set()
    stack = [(root, False) for root in reversed(roots)]
    while stack:
        node, operands_done = stack.pop()
        if operands_done:
            yield node
        elif node not in seen and (only is None or only(node)):
            seen.add(node)
            stack.append((node, True))
            stack.extend((operand, False) for operand in reversed(node.operands))


def loads(*roots: Expr) -> list[Load]:
    nodes = subexpressions(*roots, only=lambda node: node.reads_memory)
    return [node for node in nodes if isinstance(node, Load)]


def transform(root: Expr, change: Callable[[Expr], Expr]) -> Expr:
    """Rebuild from the leaves up, passing each rebuilt node through `change`."""
    rebuilt: dict[Expr, Expr] = {}
    for node in subexpressions(root):
        operands = tuple(rebuilt[operand] for operand in node.operands)
        rebuilt[node] = change(node if operands == node.operands else node.with_operands(operands))
    return rebuilt[root]


def substitute(root: Expr, values: Mapping[Var, ExprLike]) -> Expr:
    """Replace variables, all at the same time."""
    rebuilt: dict[Expr, Expr] = {var: as_expr(value) for var, value in values.items()}

    def visit(node: Expr) -> Expr:
        if node not in rebuilt:
            if node.variables.isdisjoint(values):
                return node
            rebuilt[node] = node.with_operands(tuple(map(visit, node.operands)))
        return rebuilt[node]

    return visit(root)


def in_lane(expr: Expr, lane: int) -> Expr:
    """The scalar that one lane of a vector computes."""
    if isinstance(expr, Ramp):
        return as_expr(lane)
    if expr.lanes == 1:
        return expr
    return expr.with_operands(tuple(in_lane(operand, lane) for operand in expr.operands))


def is_op(expr: Expr, *ops: str) -> bool:
    return isinstance(expr, Apply) and expr.op in ops


def conjuncts(condition: Expr) -> list[Expr]:
    """Split `a and b and c` into its parts."""
    if is_op(condition, "and"):
        return [part for operand in condition.operands for part in conjuncts(operand)]
    return [condition]


def guarded_operands(expr: Expr) -> list[tuple[Expr, Expr | None]]:
    """Pair each operand with the condition under which it is computed, or None for always."""
    if is_op(expr, "if_else"):
        condition, if_true, if_false = expr.operands
        return [(condition, None), (if_true, condition), (if_false, ~condition)]
    if is_op(expr, "and", "or"):
        left, right = expr.operands
        return [(left, None), (right, left if is_op(expr, "and") else ~left)]
    return [(operand, None) for operand in expr.operands]


def uncast(expr: Expr) -> Expr:
    return expr.value if isinstance(expr, Cast) else expr


def summands(expr: Expr) -> list[Expr]:
    """The terms of `a + b + c`, from left to right."""
    terms = []
    while is_op(expr, "add"):
        expr, last = expr.operands
        terms.append(last)
    return [expr, *reversed(terms)]
