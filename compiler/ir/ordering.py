"""Orders and cycles among functions that call each other. Neither search recurses."""

from collections.abc import Collection, Iterable, Mapping

Calls = Mapping[str, Collection[str]]  # a callee that is not a key is left out


def dependencies_first(calls: Calls) -> list[str]:
    """Each name after those that it calls, except for the call that closes a cycle."""
    return _finishing_order(calls, calls, set())


def on_cycles(calls: Calls) -> set[str]:
    """The names that lead back to themselves. This is Kosaraju's algorithm."""
    callers: dict[str, list[str]] = {name: [] for name in calls}
    for name, callees in calls.items():
        for callee in callees:
            callers.get(callee, []).append(name)
    found, seen = set[str](), set[str]()
    for name in reversed(dependencies_first(calls)):
        component = _finishing_order(callers, [name], seen)
        if len(component) > 1 or name in calls[name]:
            found.update(component)
    return found


def _finishing_order(calls: Calls, roots: Iterable[str], seen: set[str]) -> list[str]:
    order = []
    stack = [("", iter(roots))]
    while stack:
        following = next(
            (each for each in stack[-1][1] if each in calls and each not in seen), None
        )
        if following is None:
            order.append(stack.pop()[0])
        else:
            seen.add(following)
            stack.append((following, iter(calls[following])))
    return order[:-1]
