"""Play a kernel's accesses through a small simulated cache, and count the misses."""

from collections import OrderedDict

import numpy as np

from tensorglass.compiler.ir.loops import Kernel
from tensorglass.workbench.session.playground.timeline import Timeline

LINE_ELEMENTS = 16


def accesses_in_order(kernel: Kernel) -> list[tuple[str, int]]:
    """The buffer and the flat position of every load and store. Scalars live in registers."""
    timeline = Timeline(kernel, {})
    events: list[tuple[int, bool, str, int]] = []
    for statement in timeline.statements:
        running = timeline.running(statement, np.arange(timeline.length))
        for access in statement.accesses:
            if access.buffer.rank:
                times, positions = timeline.touched(access, *running)
                pairs = zip(times.tolist(), positions.tolist(), strict=True)
                events += [(time, access.is_write, access.buffer.name, at) for time, at in pairs]
    return [(name, position) for _, _, name, position in sorted(events)]


def count_misses(kernel: Kernel, capacity: int) -> int:
    """The cache holds `capacity` lines, and drops the least recently used."""
    held: OrderedDict[tuple[str, int], None] = OrderedDict()
    misses = 0
    for name, position in accesses_in_order(kernel):
        line = name, position // LINE_ELEMENTS
        misses += line not in held
        held[line] = None
        held.move_to_end(line)
        if len(held) > capacity:
            held.popitem(last=False)
    return misses
