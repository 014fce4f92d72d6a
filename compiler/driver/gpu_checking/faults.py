"""Put a hazard into words."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tensorglass.compiler.driver.gpu_checking.hazards import Hazard
from tensorglass.compiler.driver.gpu_checking.logged_block import Site
from tensorglass.compiler.driver.gpu_checking.report import Event, Fault, LaunchCounts, Triple


@dataclass(frozen=True)
class Describer:
    kernel: str
    sites: Sequence[Site]
    launch: LaunchCounts

    def event(self, number: int, block: int, thread: int) -> Event:
        site = self.sites[number]
        assert site.line and site.transfer
        place = triple(block, self.launch.grid), triple(thread, self.launch.block)
        return Event(site.line, site.transfer.is_write, *place)

    def out_of_bounds(self, number: int, block: int, thread: int, index: int, limit: int) -> Fault:
        event, buffer = self.event(number, block, thread), self.sites[number].buffer
        assert buffer
        cause = f"{event} {_verb(event)} {buffer.name} with the index {index}, "
        cause += f"which must be at least 0 and below {limit}."
        remedy = "Guard the access with a condition, or check the inputs that give the index."
        return Fault(
            "out of bounds", self.kernel, event.line, buffer.name, index, cause, remedy, event
        )

    def fault(self, hazard: Hazard) -> Fault:
        kind, events, at, other_at = hazard
        event, other = (
            None if n is None else self.event(events.site[n], events.block[n], events.thread[n])
            for n in (at, other_at)
        )
        site, element = self.sites[events.site[at]], int(events.element[at])
        assert event and site.buffer
        cause = f"{event} {_verb(event)} {site.buffer.name}.flat[{element}]"
        if other is None:
            cause += ", which nothing has written."
            remedy = "Write it first, and put a barrier before any other thread reads it."
        elif other.block != event.block:
            cause += f", and {other} writes it."
            remedy = (
                "Blocks cannot wait for each other. Give each its own elements, or launch twice."
            )
        else:
            cause += f", and thread {other.thread} writes it, with no barrier between."
            remedy = "Put a barrier between the two, or give each thread its own elements."
        if site.decides_barrier:
            kind = "divergent barrier"
            cause = f"the threads may disagree on whether to reach a barrier: {cause}"
        return Fault(
            kind, self.kernel, event.line, site.buffer.name, element, cause, remedy, event, other
        )


def triple(number: int, extents: Triple) -> Triple:
    """The x, y and z of a thread or a block."""
    return tuple(map(int, np.unravel_index(number, extents, order="F")))


def _verb(event: Event) -> str:
    return "writes" if event.is_write else "reads"
