"""Splitting, fusing and adding loops. These keep the order of iterations, so they are correct."""

from dataclasses import replace

from tensorglass.compiler.arith.expr import Var, apply, as_expr
from tensorglass.compiler.ir.accesses import Place
from tensorglass.compiler.ir.loops import Body, For, If, Kernel, substitute_in
from tensorglass.compiler.schedule.lookup import (
    refuse,
    require_loop,
    require_new_name,
    rewrite_loops,
    tidied,
    unused_names,
)


def split(kernel: Kernel, loop: str, factor: int, names: tuple[str, str]) -> Kernel:
    if type(factor) is not int or not 1 <= factor < 2**31:
        remedy = "Give a positive whole number, below 2**31."
        raise refuse(f"Cannot split {loop} by {factor!r}.", kernel, remedy)
    require_loop(kernel, loop)
    supply = unused_names(kernel)
    outer, inner = (Var(require_new_name(kernel, name, supply)) for name in names)

    def split_one(old: For, place: Place) -> For:
        require_plain(old, "split")
        counter = outer * factor + inner
        # The simplifier removes this guard if the factor divides the extent.
        body = substitute_in(old.body, {old.var: counter})
        guarded = If(counter < old.extent, body, origins=old.origins)
        tile = For(inner, as_expr(factor), (guarded,), origins=old.origins)
        return For(outer, (old.extent + (factor - 1)) // factor, (tile,), origins=old.origins)

    return tidied(rewrite_loops(kernel, loop, split_one))


def fuse(kernel: Kernel, loops: tuple[str, ...], name: str) -> Kernel:
    if len(loops) < 2:
        raise refuse("Fusing takes at least two loops.", kernel, "Name them outermost first.")
    counters = [require_loop(kernel, loop) for loop in loops]
    fused = Var(require_new_name(kernel, name, unused_names(kernel)))

    def fuse_one(outermost: For, place: Place) -> For:
        nest = []
        body: Body = (outermost,)
        for counter in counters:
            match body:
                case (For() as loop,) if loop.var is counter:
                    require_plain(loop, "fuse")
                    require_rectangular(loop, counters, "fuse")
                    nest.append(loop)
                    body = loop.body
                case _:
                    raise refuse(
                        f"Cannot fuse: {counter} is not the only statement in {nest[-1].var}.",
                        outermost,
                        "Name loops that are directly nested, outermost first.",
                    )
        position, total, values = as_expr(fused), as_expr(1), {}
        for loop in reversed(nest):
            extent = apply("max", loop.extent, 0)  # two negative extents must not multiply
            values[loop.var] = position if loop is outermost else position % extent
            position, total = position // extent, total * extent
        return For(fused, total, substitute_in(body, values), origins=outermost.origins)

    return tidied(rewrite_loops(kernel, loops[0], fuse_one))


def add_loop(kernel: Kernel, around: str | None, name: str) -> Kernel:
    counter = Var(require_new_name(kernel, name, unused_names(kernel)))
    if around is None:
        whole = For(counter, as_expr(1), kernel.body, origins=kernel.origins)
        return replace(kernel, body=(whole,))

    def wrap(loop: For, place: Place) -> For:
        return For(counter, as_expr(1), (loop,), origins=loop.origins)

    return rewrite_loops(kernel, around, wrap)


def require_plain(loop: For, action: str) -> None:
    if loop.kind != "serial":
        raise refuse(
            f"Cannot {action} {loop.var}: it is already {loop.kind}.",
            loop,
            "Split and fuse loops first, and mark them last.",
        )
    if loop.extent.reads_memory:
        raise refuse(
            f"Cannot {action} {loop.var}: its extent `{loop.extent}` is read from memory.",
            loop,
            "Loop up to a size, and test the loaded value inside.",
        )


def require_rectangular(loop: For, outer: list[Var], action: str) -> None:
    if loop.extent.reads_memory or not loop.extent.variables.isdisjoint(outer):
        raise refuse(
            f"Cannot {action} {loop.var}: its extent `{loop.extent}` changes as the kernel runs.",
            loop,
            "Loop over the largest extent, with a condition inside.",
        )
