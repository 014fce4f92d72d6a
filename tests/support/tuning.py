"""Templates and models for the tests of tuning, and stand-ins for when no code need run."""

import os
import time
from math import log2

import numpy as np
import psutil

import tensorglass as tg
from tensorglass import te
from tensorglass.compiler.tuning.builder import Built


def naive_matmul(n, m, depth):
    a, b = te.placeholder((n, depth), name="a"), te.placeholder((depth, m), name="b")
    k = te.reduce_axis(depth, "k")
    c = te.compute((n, m), lambda i, j: te.sum(a[i, k] * b[k, j], k), name="c")
    return tg.Schedule(te.kernel([a, b], c, name="matmul"))


@tg.tuning.template
def matmul(knobs, n, m, depth):
    _, rows = knobs.define_split("rows", n)
    _, columns = knobs.define_split("columns", m)
    return naive_matmul(n, m, depth).split("i", rows).split("j", columns)


@tg.tuning.template
def landscape(knobs, peak):
    """Four knobs that change nothing. `Surveyor` makes up their times."""
    for name in "abcd":
        knobs.define_knob(name, range(8))
    return naive_matmul(2, 2, 2)


class Describer(tg.tuning.Builder):
    def build(self, task, configs):
        return [Built(b"", None, each, 0.0) for each in self.describe(task, configs)]

    def describe(self, task, configs):
        return [{name: log2(1 + value) for name, value in each.items()} for each in configs]


class Surveyor(tg.tuning.Runner):
    """A config costs more, the further each knob is from the workload's peak."""

    def cost(self, task, built):
        values = (round(2**each - 1) for each in built.features.values())
        return 1e-3 * (1 + sum(abs(value - task.workload[1]) for value in values))

    def run(self, task, candidates):
        for position, built in enumerate(candidates):
            yield position, tg.tuning.Result((self.cost(task, built),))

    def race(self, task, candidates, rounds):
        return [tg.tuning.Result((self.cost(task, each),) * rounds) for each in candidates]


def stand_ins():
    return {"builder": Describer(), "runner": Surveyor(threads=1)}


@tg.tuning.template
def doubling(knobs, *faults):
    """For the target of `build_faulty`, which finds the chosen fault in the name of a loop."""
    fault = knobs.define_knob("fault", faults)
    if fault == "rejected":
        knobs.reject("First reason.")
        knobs.reject("Second reason.")
    if fault == "typo":
        raise NameError("tiel")
    x = te.placeholder((8,), name="x")
    kernel = te.kernel([x], te.compute((8,), lambda i: x[i] * 2, name="y"), name="double")
    return tg.Schedule(kernel).split("i", 4, names=(fault, "inner"))


def build_faulty(kernel, target):
    fault = kernel.body[0].var.name
    if fault == "build_raises":
        raise ValueError("no such instruction")
    if fault == "build_crashes":
        os.abort()
    if fault == "build_hangs":
        time.sleep(1000)

    def run(x, y):
        if fault == "run_crashes":
            os.abort()
        if fault.startswith("run_hangs"):
            open(os.environ.get("HANGING_MARK", os.devnull), "w").close()
            time.sleep(1000)
        written = slice(7 if fault == "forgets" else 8)
        y[written] = (x * (3 if fault == "wrong" else 2))[written]

    return run


def register_faulty():
    return tg.register_target(tg.register_device("faulty"), build=build_faulty)


def layers(rows=13, names=("x", "w", "v")):
    """Two equal products and a softmax. Returns the module, and the same in NumPy."""
    random = np.random.default_rng(0)
    x, w, v = names
    weights = {name: random.standard_normal((56, 56), np.float32) / 8 for name in (w, v)}
    text = f"""
@graph
def main({x}: f32[{rows}, 56]):
    first = relu(matmul({x}, const("{w}")))
    second = relu(matmul(first, const("{v}")))
    return softmax(second)
"""

    def reference(data):
        powers = np.exp(np.maximum(np.maximum(data @ weights[w], 0) @ weights[v], 0))
        return powers / powers.sum(-1, keepdims=True)

    return tg.parse(text, weights), reference


def record_of(task, cost=1e-3, **knobs):
    result = tg.tuning.Result((cost,))
    return tg.tuning.Record(task.target.description, *task.key, knobs, result)


def workers_under(pid):
    """loky's tracker of semaphores is no worker, and lasts as long as its parent."""
    found = []
    for child in psutil.Process(pid).children(recursive=True):
        try:
            found += [child] * any("popen_loky" in word for word in child.cmdline())
        except psutil.Error:
            continue
    return found


def wait_until(is_done, seconds=120):
    deadline = time.monotonic() + seconds
    while not is_done():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
