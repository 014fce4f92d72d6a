"""Charts of whole runs: how their latency is spread, and how it follows the threads or a size."""

import numpy as np

from tensorglass.runtime.core.errors import BadValueError
from tensorglass.runtime.core.wording import counted
from tensorglass.runtime.profiling import Profile
from tensorglass.runtime.profiling.tables import duration
from tensorglass.workbench.session.profiling.desk import THREADS
from tensorglass.workbench.session.profiling.experiments import Sweep
from tensorglass.workbench.views.charts.marks import (
    Axis,
    Box,
    Chart,
    Dot,
    Line,
    Subject,
    time_unit,
)


def distribution(profile: Profile) -> Chart:
    if not profile.latencies_us:
        raise BadValueError("The profile has only one run.", remedy="Make one with tg.profile.")
    unit, scale = time_unit(profile.latency_us)
    latencies = np.array(profile.latencies_us) / scale
    low, median, high, tail = np.percentile(latencies, [25, 50, 75, 95]).tolist()
    # One run that the system held up would squeeze all the others into a single bar.
    cut = max(high + 4 * (high - low), tail, 1.01 * median)
    shown = latencies[latencies <= cut]
    span = (min(shown.min(), 0.99 * median), max(shown.max(), tail, 1.01 * median) or 1)
    counts, edges = np.histogram(shown, max(8, round(2 * len(shown) ** 0.5)), span)
    top, margin = 1.15 * int(counts.max()), (span[1] - span[0]) / 20
    boxes = []
    for runs, left, right in zip(counts.tolist(), edges.tolist(), edges[1:].tolist(), strict=False):
        subject = Subject(counted(runs, "run"), (f"{left:.4g} to {right:.4g} {unit}",))
        boxes += [Box(left, right, 0, runs, "light", subject=subject)] if runs else []
    lines = [
        Line([(at, 0), (at, top)], label=f"{name} {duration(at * scale)}", dashes=dashes)
        for name, at, dashes in (("median", median, 0), ("95th percentile", tail, 4))
    ]
    caption = (
        f"Runs that were profiled took {duration(float(np.median(profile.profiled_us or [0])))}."
    )
    if slower := len(latencies) - len(shown):
        slowest = duration(max(profile.latencies_us))
        caption += f" Not drawn: {counted(slower, 'slower run')}, of up to {slowest}."
    x = Axis(f"Latency ({unit})", float(span[0] - margin), float(span[1] + margin))
    y = Axis("Runs", 0, top, ticks=tuple(range(0, int(top) + 1, int(top) // 6 + 1)))
    title = f"Latency of {counted(len(latencies), 'uninstrumented run')}"
    return Chart(title, x, y, boxes, lines, caption=caption)


def sweep(swept: Sweep) -> Chart:
    spreads = [np.percentile(each.latencies_us or [0], [25, 50, 75]) for each in swept.profiles]
    highest = float(np.max(spreads))
    unit, scale = time_unit(highest)
    values, first = swept.values, swept.profiles[0].latency_us
    x = Axis(swept.varied, values[0] / 1.3, values[-1] * 1.3, is_log=True, ticks=values)
    y = Axis(f"Latency ({unit})", 0, 1.2 * highest / scale or 1)
    chart = Chart(f"Latency against {swept.varied}", x, y)
    for value, profile, spread in zip(values, swept.profiles, spreads, strict=True):
        low, median, high = (spread / scale).tolist()
        label, slowest = duration(profile.latency_us), profile.groups()[:1]
        facts = (label, *(f"slowest: {g.name}, {g.percent:.0f}%" for g in slowest))
        subject = Subject(f"{swept.varied} = {value}", facts)
        chart.dots.append(Dot(value, median, label=label, subject=subject))
        chart.lines.append(Line([(value, low), (value, high)]))
    chart.lines.append(Line([(dot.x, dot.y) for dot in chart.dots], "main", "median"))
    if swept.varied == THREADS:
        ideal = [(float(value), first / scale * values[0] / value) for value in values]
        chart.lines.append(Line(ideal, label="perfect scaling (modelled)", dashes=4))
    chart.caption = "The runs were interleaved. Bars span the middle half of them."
    return chart
