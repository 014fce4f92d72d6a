"""Charts of one typical run, from left to right: calls and threads, memory, and modules."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, groupby

from tensorglass.runtime.core.errors import BadValueError
from tensorglass.runtime.core.wording import counted
from tensorglass.runtime.profiling import Profile
from tensorglass.runtime.profiling.rows import merged
from tensorglass.runtime.profiling.tables import amount, duration
from tensorglass.workbench.views.charts.marks import (
    Axis,
    Box,
    Chart,
    Dot,
    Line,
    Subject,
    Tone,
    in_row,
    row_axis,
    time_unit,
)
from tensorglass.workbench.views.profile.subjects import subject_of

_SLICES = 500  # With more calls than this, neighbours are drawn as one.
_MOST_THREAD_SLICES = 4000
_TENSORS_LISTED = 12
_THINNEST = 0.001  # of a flame chart's width


def timeline(profile: Profile) -> Chart:
    x, scale, starts = _clock(profile)
    threads = max((len(row.busy_us) for row in profile.rows), default=0)
    total_us = profile.total_us
    chart = Chart("Timeline by device and thread", x, x, can_zoom=True)
    for device in dict.fromkeys(row.device for row in profile.rows if row.duration_us):
        lane = len(chart.names)
        chart.names += [f"{device} calls", *(f"thread {number}" for number in range(threads))]
        calls = [index for index, row in enumerate(profile.rows) if row.device == device]
        most = min(_SLICES, _MOST_THREAD_SLICES // (threads or 1))
        for some in _slices(profile, starts, calls, most):
            row = merged(profile.rows, some, total_us)
            busy = "busy: " + ", ".join(map(duration, row.busy_us[:8]))
            subject = subject_of(row, tuple(some), *[busy] * bool(threads))
            if len(some) > 1:
                subject = Subject(counted(len(some), "call"), subject.facts[:1], subject.calls)
            left = starts[some[0]] / scale
            tone: Tone = "main" if row.kind == "kernel" else "plain"
            box = in_row(lane, left, left + row.duration_us / scale, tone, subject)
            chart.boxes.append(replace(box, label=subject.heading))
            for number, busy_us in enumerate(row.busy_us, lane + 1):
                chart.boxes.append(in_row(number, left, left + busy_us / scale, "light", subject))
    chart.y = row_axis(len(chart.names))
    chart.caption = "Median times. A thread's busy time is drawn from the start of each call."
    return chart


def memory(profile: Profile) -> Chart:
    rows, tensors = profile.rows, profile.tensors
    if not tensors or any(not each.first <= each.last < len(rows) for each in tensors):
        raise BadValueError("The profile knows of no tensors.", remedy="Profile the model again.")
    steps = [0] * (len(rows) + 1)
    for tensor in tensors:
        steps[tensor.first] += tensor.bytes
        steps[tensor.last + 1] -= tensor.bytes
    live = list(accumulate(steps))
    x, scale, starts = _clock(profile)
    highest = max(*live, *(row.allocated_bytes for row in rows), 1)
    unit, size = ("MB", 1e6) if highest >= 1e6 else ("kB", 1e3)
    y = Axis(f"Live tensors ({unit})", 0, 1.15 * highest / size)
    chart, held = Chart("Memory over time", x, y, can_zoom=True), []
    for some in _slices(profile, starts, range(len(rows)), _SLICES):
        call = max(some, key=live.__getitem__)
        left, right = (
            starts[some[0]] / scale,
            (starts[some[-1]] + rows[some[-1]].duration_us) / scale,
        )
        subject = _live_tensors(profile, call)
        chart.boxes.append(Box(left, right, 0, live[call] / size, "light", subject=subject))
        allocated = max(rows[each].allocated_bytes for each in some) / size
        held += [(left, allocated), (right, allocated)]
    chart.lines.append(Line(held, label="held from the allocators", dashes=4))
    if (peak := max(chart.boxes, key=lambda box: box.top, default=None)) and peak.subject:
        label, subject = (
            f"peak {amount(peak.top * size, 'B')}",
            replace(peak.subject, view="memory"),
        )
        chart.dots.append(Dot((peak.left + peak.right) / 2, peak.top, 5, "main", label, subject))
    chart.caption = "Inputs and weights are not counted."
    return chart


def _live_tensors(profile: Profile, call: int) -> Subject:
    live = [each for each in profile.tensors if each.first <= call <= each.last]
    live.sort(key=lambda each: -each.bytes)
    facts = []
    for each in live[:_TENSORS_LISTED]:
        maker = profile.rows[each.first]
        facts.append(
            f"{each.type}, {amount(each.bytes, 'B')}, from {(maker.name, *maker.origins)[-1]}"
        )
    total = amount(sum(each.bytes for each in live), "B")
    heading = f"{counted(len(live), 'tensor')} of {total} live during {profile.rows[call].name}"
    return Subject(heading, tuple(facts), tuple(dict.fromkeys(each.first for each in live)))


def flame(profile: Profile) -> Chart:
    """Each module lies under the one that holds it, and under the innermost lie its kernels."""
    rows, total_us = profile.rows, profile.total_us
    unit, scale = time_unit(total_us)
    boxes = []
    waiting = [(profile.function, False, [i for i, r in enumerate(rows) if r.duration_us], 0, 0.0)]
    while waiting:
        name, is_kernel, calls, depth, left = waiting.pop(0)
        whole = merged(rows, calls, total_us) if calls else None
        if whole is None or whole.duration_us < _THINNEST * total_us:
            continue
        subject = subject_of(whole, tuple(calls))
        if not is_kernel:
            path = "/".join(rows[calls[0]].scope[:depth]) or name
            subject = Subject(path, subject.facts[:-1] or subject.facts, subject.calls)
        right = left + whole.duration_us / scale
        tone: Tone = "main" if is_kernel else "light"
        boxes.append(Box(left, right, depth + 0.47, depth - 0.47, tone, name, subject))
        children = defaultdict[tuple[str, bool], list[int]](list)
        for call in () if is_kernel else calls:
            scope = rows[call].scope
            children[
                (scope[depth], False) if depth < len(scope) else (rows[call].name, True)
            ].append(call)
        for child, inside in children.items():
            waiting.append((*child, inside, depth + 1, left))
            left += sum(rows[call].duration_us for call in inside) / scale
    levels = 1 + round(max((box.top + 0.47 for box in boxes), default=0))
    x = Axis(f"Time in all calls ({unit})", 0, total_us / scale or 1)
    caption = "A fused kernel is counted once, in the innermost module that holds most of it."
    if not any(row.scope for row in rows):
        caption = "The model names no modules."
    return Chart(
        "Time by module",
        x,
        row_axis(levels),
        boxes,
        names=[""] * levels,
        caption=caption,
        can_zoom=True,
    )


def _clock(profile: Profile) -> tuple[Axis, float, list[float]]:
    """The axis, its unit's microseconds, and when each call starts. No two overlap."""
    starts, end = [], 0.0
    for row in profile.rows:
        starts.append(max(row.start_us, end))
        end = starts[-1] + row.duration_us
    unit, scale = time_unit(end)
    return Axis(f"Time ({unit})", 0, end / scale or 1), scale, starts


def _slices(
    profile: Profile, starts: Sequence[float], calls: Sequence[int], most: int
) -> list[list[int]]:
    """The calls that took any time. If they are many, those that start together are joined."""
    timed = [call for call in calls if profile.rows[call].duration_us]
    if len(timed) <= most:
        return [[call] for call in timed]
    width = starts[-1] / most
    return [list(some) for _, some in groupby(timed, lambda call: starts[call] // width)]
