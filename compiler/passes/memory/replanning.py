"""The pools of a build, with other caps or another algorithm."""

from collections.abc import Mapping
from dataclasses import replace

from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.passes.memory.plan_memory import memories_of
from tensorglass.compiler.passes.memory.pools import PoolInfo, Pools
from tensorglass.runtime.core.errors import BadTypeError, UnknownNameError


def changed_pools(
    pools: Pools,
    module: IRModule,
    caps: Mapping[str, int | None] | None,
    algorithm: str | None,
    spill: str | None,
) -> Pools:
    given: object = {} if caps is None else caps
    if not isinstance(given, Mapping):
        raise BadTypeError(f"caps is {caps!r}.", remedy='Write caps={"workspace": 65536}.')
    workspaces = list(pools.workspace)
    if given or spill is not None:
        workspaces = list(pools.workspaces_for(memories_of(module)))
    names = [pool.name for pool in workspaces]
    for name in given:
        if name not in names:
            cause = f"There is no workspace pool {name!r}."
            raise UnknownNameError(cause, remedy=f"Choose among {names}.")
    workspaces = [replace(p, size_cap=given.get(p.name, p.size_cap)) for p in workspaces]
    if spill is not None:
        roomy = {pool.memory for pool in workspaces if pool.size_cap is None}
        full = [m for m in dict.fromkeys(pool.memory for pool in workspaces) if m not in roomy]
        workspaces += [
            PoolInfo(spill if len(full) == 1 else f"{spill} on {m}", None, m) for m in full
        ]
    chosen = pools.workspace.algorithm if algorithm is None else algorithm
    return replace(pools, workspace=replace(pools.workspace, pools=workspaces, algorithm=chosen))
