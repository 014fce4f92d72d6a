"""A program with some values on an accelerator, for the exercises of lessons 8 and 14."""

from collections.abc import Collection
from dataclasses import replace

from tensorglass.compiler.driver.checking.cases import Case
from tensorglass.compiler.ir.module import main_of
from tensorglass.compiler.ir.virtual_device import VirtualDevice
from tensorglass.compiler.passes.placement.place_operators import place
from tensorglass.compiler.passes.placement.plan_devices import plan_devices
from tensorglass.compiler.placement.planning import DevicePlan

HOST, ACCELERATOR = "cpu:0", "cpu:1"  # a second CPU stands in: only the copies matter


def planned(case: Case, offloaded: Collection[str]) -> DevicePlan:
    """Everything else, and every result, is on the host."""
    module = place(case.module, HOST)
    main = main_of(place(module, ACCELERATOR, nodes=offloaded) if offloaded else module)
    main = replace(main, result_places=(VirtualDevice(HOST),) * len(main.results))
    return plan_devices(module.with_functions([main]))
