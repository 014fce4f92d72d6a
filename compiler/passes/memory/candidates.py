"""Which pools a buffer may lie in."""

from collections.abc import Collection, Mapping, Sequence
from difflib import get_close_matches

from tensorglass.compiler.passes.memory.pools import PoolInfo, or_host
from tensorglass.compiler.target import Target
from tensorglass.runtime.core.errors import BadValueError, UnknownNameError


def candidates(
    name: str,
    memory: str,
    access: Mapping[str, bool],
    pools: Sequence[PoolInfo],
    pin: str | None,
    host: Target,
) -> tuple[str, ...]:
    """`access` says, for each target that touches the buffer, whether it writes."""
    subject = f"The buffer {name!r}" + (f", which is pinned to {pin!r}," if pin else "")
    left = [pool for pool in pools if pin in (None, pool.name) and pool.memory == or_host(memory)]
    if not left:
        users = ", ".join(each or host.description for each in access) or host.description
        raise BadValueError(
            f"{subject} has no pool on {or_host(memory)}, where the target {users} uses it.",
            remedy=f"Add a tg.PoolInfo with device={or_host(memory)!r}.",
        )
    for description, writes in access.items():
        if any(pool.targets is not None for pool in left):
            target = Target(description) if description else host
            refused, left = left, [pool for pool in left if pool.allows(target, writes)]
            if not left:
                raise BadValueError(
                    f"{subject} has no pool that the target {target.description!r} "
                    f"can {'write' if writes else 'read'}.",
                    remedy=f"Give it that access to one of {[pool.name for pool in refused]}.",
                )
    return tuple(pool.name for pool in left)


def require_pinned_exist(pins: Mapping[str, str], names: Collection[str], kind: str) -> None:
    for name in pins:
        if name not in names:
            some = get_close_matches(name, names, n=5) or list(names)[:5]
            raise UnknownNameError(
                f"{name!r} is pinned, but no {kind} has that name.",
                "Fusion may have removed it, or it may be outside the pools: an input, a result, "
                "or a value in an arm of a branch.",
                f"Among the names are: {', '.join(map(repr, some)) or 'none'}.",
            )
