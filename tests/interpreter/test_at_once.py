"""Running iterations at once must give what running them in order gives."""

import random

import numpy as np
import pytest
from support.expressions import FULL

import tensorglass as tg
from tensorglass.compiler.arith import Var
from tensorglass.compiler.interpreter import kernels
from tensorglass.compiler.interpreter.memory import Storage

SIZE = 48


class KernelWriter:
    """Writes kernels with dependences of every kind, and loop kinds that lie about them."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.count = 0

    def index(self, counters, lanes, size):
        rng = self.rng
        terms = [
            f"{name} * {rng.choice([1, 1, 2, 5, 12])}" for name in counters if rng.random() < 0.8
        ]
        terms += [f"ramp(4) * {rng.choice([1, 1, 1, 0, 2])}"] if lanes else []
        terms += [f"index(keys[{counters[-1]}])"] if counters and rng.random() < 0.07 else []
        total = " + ".join([*terms, str(rng.randrange(3))])
        return total if size == SIZE and rng.random() < 0.3 else f"({total}) % {size}"

    def element(self, counters, buffers, lanes):
        name, size = self.rng.choice(buffers)
        return f"{name}[{self.index(counters, lanes, size)}]"

    def value(self, counters, buffers, lanes, depth=2):
        rng = self.rng
        if depth == 0:
            return self.element(counters, [*buffers, ("x", SIZE)], lanes and rng.random() < 0.7)
        a, b = (self.value(counters, buffers, lanes, depth - 1) for _ in range(2))
        condition = self.condition(counters, buffers, lanes)
        choices = [f"({a} + {b})", f"({a} * 3 - {b})", f"({a} if {condition} else {b})", a]
        return rng.choice([*choices, f"({a} + reduce_add(x[{self.index(counters, True, SIZE)}]))"])

    def condition(self, counters, buffers, lanes):
        by_index = f"{self.index(counters, lanes, SIZE)} < {self.rng.choice([3, 9, 20])}"
        by_data = f"{self.element(counters, [*buffers, ('x', SIZE)], False)} % 2 == 0"
        return self.rng.choice([by_index, by_index, by_data, f"{by_index} and {by_data}"])

    def block(self, counters, buffers, depth):
        rng, lines = self.rng, []
        for _ in range(rng.choice([1, 1, 2, 3])):
            self.count += 1
            choice = rng.random() if depth else 1
            if choice < 0.55:
                name = "ijklm"[len(counters)]
                extents = ["2", "3", "4", "n", *(f"{counter} % 3" for counter in counters)]
                extents += [f"keys[{counter}]" for counter in counters[-1:]]
                kind = rng.choice(["range", "parallel", "vectorized", "unrolled"])
                lines.append(f"for {name} in {kind}({rng.choice(extents)}):")
                lines += indented(self.block([*counters, name], buffers, depth - 1))
            elif choice < 0.68:
                lines.append(f"if {self.condition(counters, buffers, False)}:")
                lines += indented(self.block(counters, buffers, depth - 1))
                lines += ["else:", *indented(self.block(counters, buffers, 0))]
            elif choice < 0.8:
                name, size = f"t{self.count % 2}", rng.choice([1, 4, 8])
                buffers = [*(each for each in buffers if each[0] != name), (name, size)]
                lines.append(f"{name} = alloc(i64[{size}])")
                lines += self.block(counters, buffers, depth - 1)
            else:
                lanes = rng.random() < 0.4
                target = self.element(counters, buffers, lanes)
                store = f"{target} {rng.choice(['=', '+='])} {self.value(counters, buffers, lanes)}"
                if lanes and rng.random() < 0.5:
                    lines += [f"if {self.condition(counters, buffers, True)}:", f"    {store}"]
                else:
                    lines.append(store)
        return lines

    def kernel(self):
        head = f"def k(x: i64[{SIZE}], keys: i64[n], y: Out[i64[{SIZE}]], z: Out[i64[{SIZE}]]):"
        body = self.block([], [("y", SIZE), ("z", SIZE)], 4)
        return tg.parse("\n".join(["@kernel", head, *indented(body)]))


def indented(lines):
    return [f"    {line}" for line in lines]


def outcome(kernel, in_order):
    rng = np.random.default_rng(0)
    x, y, z = rng.integers(0, 100, (3, SIZE))
    try:
        kernels.run_kernel(kernel, [x, np.array([2, 0, 3, 2, 1]), y, z], {Var("n"): 5}, in_order)
    except IndexError:
        return "out of range"
    return y.tolist(), z.tolist()


@pytest.fixture
def batches(monkeypatch):
    """How many iterations each store ran for."""
    counts, write = [], Storage.write

    def counting(self, location, values, mask, shape):
        counts.append(int(np.prod(shape[1:])))
        write(self, location, values, mask, shape)

    monkeypatch.setattr(Storage, "write", counting)
    return counts


@pytest.mark.parametrize("first", range(0, 2000 if FULL else 80, 40))
def test_random_kernels(first, batches, monkeypatch):
    for seed in range(first, first + 40):
        monkeypatch.setattr(kernels, "_MOST_POINTS", 8 if seed % 4 == 0 else 1 << 16)
        module = KernelWriter(seed).kernel()
        assert outcome(module["k"], False) == outcome(module["k"], True), f"{seed}\n{module}"
        if seed % 4 == 0:
            assert str(tg.parse(str(module))) == str(module)
    assert max(batches) > 1


def test_tiles_of_a_matmul_run_in_step(batches):
    module = tg.parse("""
        @kernel
        def main(a: f32[n, 20], b: f32[20, 24], y: Out[f32[n, 24]]):
            for tile in parallel((n + 1) // 2 * 3):
                acc = alloc(f32[16])
                acc[ramp(16)] = 0
                row = tile // 3 * 2
                column = tile % 3 * 8 + ramp(8)
                for k in range(20):
                    acc[ramp(8)] += a[row, k] * b[k, column]
                    if row + 1 < n:
                        acc[ramp(8) + 8] += a[row + 1, k] * b[k, column]
                for r in unrolled(2):
                    if row + r < n:
                        y.flat[(row + r) * 24 + column] = acc[r * 8 + ramp(8)]
    """)
    rng = np.random.default_rng(0)
    a, b = rng.random((101, 20), np.float32), rng.random((20, 24), np.float32)
    np.testing.assert_allclose(tg.interpret(module, a, b), a @ b, rtol=1e-5)
    assert len(batches) == 1 + 2 * 20 + 1


def test_a_loop_that_only_claims_to_be_parallel_runs_in_order():
    module = tg.parse("""
        @kernel
        def main(x: i64[n], y: Out[i64[n]]):
            for i in parallel(n):
                y[i] = x[i] + (y[i - 1] if i > 0 else 0)
    """)
    x = np.arange(50)
    np.testing.assert_array_equal(tg.interpret(module, x), np.cumsum(x))
