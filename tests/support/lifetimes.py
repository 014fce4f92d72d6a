"""Buffers with sizes and lifetimes like those of models, in any number."""

from itertools import cycle
from random import Random

from tensorglass.compiler.packing.problem import Buffer


class Run:
    """Records kernels. Each writes one tensor, which lives until the last kernel that reads it."""

    def __init__(self):
        self.sizes, self.last_reads = [], []

    def kernel(self, elements, *inputs):
        step = len(self.sizes)
        self.sizes.append(4 * elements)
        self.last_reads.append(step)
        for tensor in inputs:
            self.last_reads[tensor] = step
        return step

    def buffers(self, count):
        return [
            Buffer(f"t{step}", self.sizes[step], step, self.last_reads[step] + 1)
            for step in range(count)
        ]


def resnet(count):
    run = Run()
    x = run.kernel(64 * 56 * 56)
    for side, width, blocks in cycle([(56, 64, 3), (28, 128, 4), (14, 256, 6), (7, 512, 3)]):
        for block in range(blocks):
            skip = x if block else run.kernel(4 * width * side**2, x)
            narrow = run.kernel(width * side**2, x)
            padded = run.kernel(width * (side + 2) ** 2, narrow)
            x = run.kernel(4 * width * side**2, run.kernel(width * side**2, padded), skip)
        if len(run.sizes) >= count:
            return run.buffers(count)


def transformer(count, tokens=197, width=384, heads=6):
    run = Run()
    state = tokens * width
    mask, x = run.kernel(tokens * tokens), run.kernel(state)
    while len(run.sizes) < count:
        normal = run.kernel(state, x)
        query, key, value = (run.kernel(state, normal) for _ in range(3))
        scores = run.kernel(heads * tokens**2, query, key, mask)
        weights = run.kernel(heads * tokens**2, scores)
        x = run.kernel(state, run.kernel(state, weights, value), x)
        x = run.kernel(state, run.kernel(4 * state, run.kernel(state, x)), x)
    return run.buffers(count)


def branching(count, seed=0):
    """Blocks of parallel branches with irregular widths, as in Inception."""
    run, random = Run(), Random(seed)
    x = run.kernel(256 * 196)
    while len(run.sizes) < count:
        ends = []
        for _ in range(random.randint(2, 4)):
            tensor = x
            for _ in range(random.randint(1, 3)):
                tensor = run.kernel(196 * 16 * random.randint(2, 20), tensor)
            ends.append(tensor)
        x = run.kernel(sum(run.sizes[end] for end in ends) // 4, *ends)
    return run.buffers(count)


def skipping(count, seed=0):
    """A chain with skip connections of irregular reach, where greedy orders leave holes."""
    run, random = Run(), Random(seed)
    x = run.kernel(1024)
    while len(run.sizes) < count:
        skips = [max(0, x - random.randint(1, 19))] if random.random() < 0.6 else []
        x = run.kernel(1024 * random.choice([1, 2, 3, 4, 6, 8, 12, 16]), x, *skips)
    return run.buffers(count)


def training(count):
    """Activations wait for the backward pass, so a third of all buffers are live together."""
    run, random = Run(), Random(0)
    saved = [run.kernel(4096)]
    while len(saved) < count / 3:
        saved.append(run.kernel(1024 * random.randint(1, 8), saved[-1]))
    gradient = saved[-1]
    for activation in reversed(saved):
        elements = run.sizes[activation] // 4
        gradient = run.kernel(elements, run.kernel(elements, gradient, activation))
    return run.buffers(count)


MODELS = {model.__name__: model for model in (resnet, transformer, branching, skipping, training)}
