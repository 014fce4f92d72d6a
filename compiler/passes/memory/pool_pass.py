"""What the passes that depend on a build's pools have in common."""

from copy import copy
from dataclasses import replace
from typing import Self

from tensorglass.compiler.passes.infrastructure.base import Pass
from tensorglass.compiler.passes.infrastructure.registry import PassInfo
from tensorglass.compiler.passes.memory.pools import NO_POOLS, PoolsLike, as_pools
from tensorglass.compiler.target import Target, as_target


class PoolPass(Pass):
    pools = NO_POOLS
    target: Target | str = "cpu"  # the host's

    def using(self, pools: PoolsLike, target: Target | str = "cpu") -> Self:
        """This pass for other pools. If the user has asked for any, it runs at every level."""
        other = copy(self)
        other.pools, other.target = as_pools(pools), as_target(target)
        if other.pools.workspace != NO_POOLS.workspace:
            other.info = self.when_asked_for()
        return other

    def when_asked_for(self) -> PassInfo:
        return replace(self.info, opt_level=0)
