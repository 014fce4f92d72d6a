"""Find a home for each loose region: for what the VM would take from its allocator.

A result is written straight into the application's output where that is possible. The rest, such
as a copy between devices, goes into one more workspace pool.
"""

from dataclasses import replace

from tensorglass.runtime.export.program import Copy, Region, Step, Tensor, whole_region

Homes = dict[Region, tuple[Region, int]]


def deliver(name: str, result: Tensor, steps: list[Step], homes: Homes) -> Tensor:
    """Return the output. An input, a constant, a part of a tensor or a repeat takes a copy."""
    region, output = result.region, whole_region(name, "output", result.dtype, result.shape)
    fits = region.size == output.nbytes and region.alignment <= output.region.alignment
    if region.kind == "loose" and fits and region not in homes:
        homes[region] = (output.region, 0)
    else:
        steps.append(Copy((result, output)))
    return output


def place_the_rest(steps: list[Step], homes: Homes, spare: Region) -> None:
    """First fit, in the order of first use. Every jump is forwards, so a life is a run of steps."""
    lives: dict[Region, range] = {}
    for now, step in enumerate(steps):
        for region in (tensor.region for tensor in step.tensors):
            if region.kind == "loose" and region not in homes:
                lives[region] = range(lives[region].start if region in lives else now, now + 1)
    live: list[tuple[int, Region]] = []
    for region, life in lives.items():
        live = [(start, other) for start, other in live if lives[other].stop > life.start]
        offset = 0
        for start, other in sorted(live, key=lambda placed: placed[0]):
            if offset + region.size > start:
                offset = max(offset, round_up(start + other.size, spare.alignment))
        live.append((offset, region))
        homes[region] = (spare, offset)
        spare.size = max(spare.size, offset + region.size)


def at_home(step: Step, homes: Homes) -> Step:
    def moved(tensor: Tensor) -> Tensor:
        region, start = homes.get(tensor.region, (tensor.region, 0))
        return replace(tensor, region=region, offset=start + tensor.offset)

    return replace(step, tensors=tuple(map(moved, step.tensors)))


def round_up(size: int, alignment: int) -> int:
    return -(-size // alignment) * alignment
