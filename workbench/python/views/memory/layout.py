"""A plan of memory as charts: for each pool, offset against lifetime."""

from collections.abc import Iterator
from heapq import nlargest
from itertools import groupby

from tensorglass.compiler.passes.memory.report import FunctionReport, PlacedTensor, PoolReport
from tensorglass.workbench.views.charts.marks import Axis, Box, Chart, Line, Subject, Tone

_MOST_BOXES = 1500
_FEW_CALLS = 12  # up to here, each call has a tick


def shown_pools(function: FunctionReport) -> list[PoolReport]:
    """An empty pool is shown only if it has a cap, which may be why it is empty."""
    return [pool for pool in function.pools if pool.tensors or pool.info.size_cap is not None]


def pool_chart(function: FunctionReport, pool: PoolReport) -> Chart:
    cap = pool.info.size_cap
    # A cap far above the plan would squeeze it flat.
    is_cap_drawn = cap is not None and (cap <= 2 * pool.size or not pool.size)
    highest = max(pool.size, (cap or 0) * is_cap_drawn, 1)
    unit, scale = next(u for u in (("MB", 1e6), ("kB", 1e3), ("B", 1.0)) if highest >= u[1])
    calls = len(function.calls)
    x = Axis("Call", -0.5, calls - 0.5, ticks=tuple(range(calls)) if calls <= _FEW_CALLS else None)
    y = Axis(f"Offset ({unit})", 0, 1.06 * highest / scale)
    limit = "no cap" if cap is None else f"cap {cap:,} B"
    where = f" on {pool.info.memory}"  # which a default pool's name may say already
    title = f"Pool {pool.name.removesuffix(where)}{where}: {pool.size:,} B, {limit}"
    chart = Chart(title, x, y, list(_boxes(function, pool, scale, highest)), can_zoom=True)

    def level(size: int) -> list[tuple[float, float]]:
        return [(x.low, size / scale), (x.high, size / scale)]

    if pool.tensors:
        chart.lines += [
            Line(_steps(pool.load, scale), "plain", "live bytes", dashes=1),
            Line(level(pool.pressure), "good", f"lower bound, {pool.pressure:,} B", dashes=7),
            Line([(pool.peak, 0), (pool.peak, y.high)], "main", f"peak, call {pool.peak}", 3),
        ]
    if cap is not None and is_cap_drawn:
        chart.lines.append(Line(level(cap), "bad", "cap"))
    if len(pool.tensors) > _MOST_BOXES:
        chart.caption = f"Only the {_MOST_BOXES:,} largest of {len(pool.tensors):,} are drawn."
    return chart


def subject_of(function: FunctionReport, pool: PoolReport, tensor: PlacedTensor) -> Subject:
    facts = [
        f"{tensor.type}, {tensor.size:,} B",
        f"at offset {tensor.offset:,} of {pool.name}",
        f"live from call {tensor.lower} ({function.calls[tensor.lower]}) to {tensor.upper - 1}",
    ]
    if padding := -tensor.size % pool.info.alignment:
        facts.append(f"{padding:,} B of padding follow")
    if tensor.replaces:
        facts.append(f"in place of {tensor.replaces}")
    if tensor.is_scratch:
        facts.append("scratch space of its kernel")
    if _is_over_cap(pool, tensor):
        facts.append("over the cap")
    node = f"{function.name}/{tensor.name}"
    return Subject(tensor.name, tuple(facts), origins=tensor.origins, nodes=(node,))


def _boxes(function: FunctionReport, pool: PoolReport, scale: float, highest: int) -> Iterator[Box]:
    replaced, peak = {each.replaces for each in pool.tensors}, pool.peak

    def area(tensor: PlacedTensor) -> int:
        return tensor.size * (tensor.upper - tensor.lower)

    drawn = set(nlargest(_MOST_BOXES, pool.tensors, key=area))
    for each in filter(drawn.__contains__, pool.tensors):
        # A call that works in place has its input on its left half, and its result on its right.
        left = each.lower - (0 if each.replaces else 0.5)
        right = each.upper - (1 if each.name in replaced else 0.5)
        tone: Tone = "plain" if each.is_scratch else "light"
        if each.lower <= peak < each.upper:
            tone = "main"
        if _is_over_cap(pool, each):
            tone = "bad"
        bottom, top = each.offset / scale, (each.offset + each.size) / scale
        label = each.name if each.size >= 0.06 * highest else ""
        yield Box(left, right, bottom, top, tone, label, subject_of(function, pool, each))


def _is_over_cap(pool: PoolReport, tensor: PlacedTensor) -> bool:
    return pool.info.size_cap is not None and tensor.offset + tensor.size > pool.info.size_cap


def _steps(load: tuple[int, ...], scale: float) -> list[tuple[float, float]]:
    points, start = [], -0.5
    for size, calls in groupby(load):
        end = start + len(list(calls))
        points += [(start, size / scale), (end, size / scale)]
        start = end
    return points
