"""Passes that are wrong on purpose, each in its own way."""

from dataclasses import replace

from tensorglass import ops, passes
from tensorglass.compiler.ir.loops import For, map_statements


@passes.graph_pass
def ReluIsAbs(function):
    x = passes.wildcard("x")
    return passes.rewrite(function, [passes.Rule("relu-is-abs", ops.relu(x), ops.abs(x))])


@passes.kernel_pass
def SkipsLastRow(kernel):
    def shorten(stmt):
        is_sum = isinstance(stmt, For) and stmt.var.name == "kh"
        return replace(stmt, extent=stmt.extent - 1) if is_sum else stmt

    return replace(kernel, body=map_statements(kernel.body, shorten))


@passes.graph_pass
def HatesPools(function):
    """It raises another error if the pool is gone, which a careless reducer would settle for."""
    names = [binding.op.name for binding in function.bindings]
    if "max_pool" in names:
        raise ValueError(f"<b>a pool</b> among {len(names)} bindings")
    raise ValueError("no pool")


@passes.graph_pass
def DropsRelu(function):
    return replace(function, bindings=tuple(b for b in function.bindings if b.op is not ops.relu))
