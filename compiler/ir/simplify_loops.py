"""Simplify every index and condition of a kernel, using what the loops around it guarantee."""

from dataclasses import replace
from functools import partial
from typing import TypeGuard

from tensorglass.compiler.arith.bounds import Bounds
from tensorglass.compiler.arith.expr import Const
from tensorglass.compiler.arith.simplifier import simplify
from tensorglass.compiler.ir.loops import Allocate, Body, For, If, Stmt, with_expressions


def simplify_body(body: Body, bounds: Bounds | None = None) -> Body:
    """Also removes branches that are never taken and loops that do nothing."""
    bounds = bounds or Bounds()
    result: list[Stmt] = []
    for stmt in body:
        stmt = with_expressions(stmt, partial(simplify, bounds=bounds))
        match stmt:
            case For(extent=Const(count)) if count <= 0:
                pass
            case For():
                inner = simplify_body(stmt.body, bounds.within(stmt.var, stmt.extent))
                result += [replace(stmt, body=inner)] if inner else []
            case If(Const(holds)):
                result += simplify_body(stmt.body if holds else stmt.orelse, bounds)
            case If():
                taken = simplify_body(stmt.body, bounds.assuming(stmt.condition))
                orelse = simplify_body(stmt.orelse, bounds.assuming(~stmt.condition))
                if result and _has_same_test(last := result[-1], stmt):
                    result[-1] = replace(last, body=last.body + taken, orelse=orelse)
                elif taken or orelse:
                    result.append(replace(stmt, body=taken, orelse=orelse))
            case _:
                result.append(stmt)
    return tuple(result)


def _has_same_test(last: Stmt, branch: If) -> TypeGuard[If]:
    """Whether two branches in a row can become one. Unrolling makes many that can."""
    return (
        isinstance(last, If)
        and last.condition is branch.condition
        and not branch.condition.reads_memory
        and not last.orelse
        and not any(isinstance(stmt, Allocate) for stmt in last.body)
    )
