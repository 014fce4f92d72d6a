"""Take the tests for partial tiles out of the tiles that are whole.

Before:                                 After:
    for tile in range(22):                  for tile in range(22):
        for k in range(384):                    if tile * 6 + 5 < 128:
            for row in unrolled(6):                 ...      # the same loops, with no test
                if tile * 6 + row < 128:        else:
                    ...                             ...      # the last tile, as before

A test that holds for the worst row holds for them all. Asking that once, as far out as possible,
gives the simplifier the fact that it needs to delete the tests inside.

A symbolic number of rows gets a third copy, for a tile of just one. That is all there is when a
model generates text, a token at a time.
"""

from dataclasses import replace
from functools import partial

from tensorglass.compiler.arith.bounds import inequalities
from tensorglass.compiler.arith.expr import Const, Expr, Var, apply
from tensorglass.compiler.arith.polynomial import Polynomial
from tensorglass.compiler.arith.walk import conjuncts, substitute
from tensorglass.compiler.ir.accesses import Place, accesses, placed
from tensorglass.compiler.ir.loops import Body, For, If, Kernel, Stmt, map_statements, walk
from tensorglass.compiler.ir.simplify_loops import simplify_body
from tensorglass.compiler.passes.infrastructure.decorators import kernel_pass
from tensorglass.compiler.target import gpu_of

_MOST_TESTS = 2  # for each loop; every test doubles the code inside it


@kernel_pass(opt_level=2)
def SpecializeTails(kernel: Kernel) -> Kernel:
    """Take the tests for partial tiles out of the tiles that are whole."""
    if gpu_of(kernel.target):
        return kernel  # the threads of a warp would run both versions, one after the other
    rolled_up = partial(_rolled_up, kernel=kernel)

    def specialize(stmt: Stmt) -> Stmt:
        if not isinstance(stmt, For) or stmt.kind not in ("serial", "parallel"):
            return stmt
        body: Body = stmt.body
        for whole, lone in list(_tile_tests(stmt).items())[:_MOST_TESTS]:
            tail = map_statements(body, rolled_up)
            if lone is not None and not lone.variables.isdisjoint(kernel.sizes):
                tail = (If(lone, body, tail, stmt.origins),)
            body = (If(whole, body, tail, stmt.origins),)
        return replace(stmt, body=body)

    body = map_statements(kernel.body, specialize)
    return kernel if body == kernel.body else replace(kernel, body=simplify_body(body))


def _rolled_up(stmt: Stmt, kernel: Kernel) -> Stmt:
    """The last tile runs seldom, so keep its code short. Unrolling must stay where the counter
    picks a register, or decides a test."""
    if not isinstance(stmt, For) or stmt.kind != "unrolled":
        return stmt
    inner = list(walk(stmt.body))
    deciding = [each.condition for each in inner if isinstance(each, If)]
    deciding += [each.element for each in accesses(stmt.body) if each.buffer not in kernel.params]
    is_nest = any(isinstance(each, For) and each.kind == "unrolled" for each in inner)
    is_needed = any(stmt.var in each.variables for each in deciding)
    return replace(stmt, kind="serial") if is_nest and not is_needed else stmt


def _tile_tests(loop: For) -> dict[Expr, Expr | None]:
    """The tests for a whole tile that can be made at the top of `loop`, and no further out.

    With each comes the test for a tile of one row, if that is worth code of its own.
    """
    tests: dict[Expr, Expr | None] = {}
    for stmt, place in placed(loop.body):
        for part in conjuncts(stmt.condition) if isinstance(stmt, If) else ():
            test = _worst_case(part, place)
            if test is not None and loop.var in test.variables:
                tests[test] = (
                    _only_first_row(part, place) if tests.get(test) is None else tests[test]
                )
    return tests


def _only_first_row(condition: Expr, place: Place) -> Expr | None:
    """A condition under which `condition` fails from the second row of the tile on."""
    if not any(loop.kind == "serial" for loop in place.loops):
        return None  # the test is not repeated along a sum
    match [loop for loop in place.loops if loop.var in condition.variables]:
        case [For(kind="unrolled") as row]:
            return apply("not", substitute(condition, {row.var: 1}))
    return None


def _worst_case(condition: Expr, place: Place) -> Expr | None:
    """A condition, free of the counters of `place`, under which `condition` always holds."""
    margins = inequalities(condition)
    if len(margins) != 1 or condition.reads_memory or condition.lanes > 1:
        return None
    tile: dict[Expr, int] = {
        loop.var: loop.extent.value
        for loop in place.loops
        if loop.kind in ("unrolled", "vectorized") and isinstance(loop.extent, Const)
    }
    within, margin = margins[0].partition(lambda term: len(term) == 1 and term[0] in tile)
    counters: set[Var] = set(place.counters)
    if not within.terms or any(atom.variables & counters for atom in margin.atoms):
        return None
    margin += sum(min(0, slope * (tile[term[0]] - 1)) for term, slope in within.terms.items())
    negative = Polynomial(term for term in margin.terms.items() if term[1] < 0)
    return (negative * -1).to_expr() <= (margin - negative).to_expr()
