"""The pools of a build as a Python expression."""

from dataclasses import fields

from tensorglass.compiler.passes.memory.pools import (
    ConstantMemoryPools,
    PoolInfo,
    Pools,
    WorkspaceMemoryPools,
)
from tensorglass.workbench.session.script.literals import literal


def pools_source(pools: Pools) -> str:
    lists = (pools.workspace, pools.constants)
    return f"[{', '.join(_call(each) for each in lists if each != type(each)())}]"


def _call(made: PoolInfo | WorkspaceMemoryPools | ConstantMemoryPools) -> str:
    """The first field, and those others that differ from their defaults."""
    plain: object
    if isinstance(made, PoolInfo):
        first, plain = literal(made.name), PoolInfo(made.name)
    else:
        first, plain = f"[{', '.join(map(_call, made))}]", type(made)(made.pools)
    changed = [f.name for f in fields(made) if getattr(made, f.name) != getattr(plain, f.name)]
    arguments = [first, *(f"{name}={literal(getattr(made, name))}" for name in changed)]
    return f"tg.{type(made).__name__}({', '.join(arguments)})"
