"""Whatever steps a schedule accepts, the compiled kernel computes what the naive one does."""

import random

from support.native import assert_close, floats, native, seeds

import tensorglass as tg
from tensorglass import te
from tensorglass.compiler.ir.accesses import allocated_buffers

SIZES = {"n": 7, "m": 10}


def product(n, m):
    a, b = te.placeholder((n, 5), name="a"), te.placeholder((5, m), name="b")
    k = te.reduce_axis(5, "k")
    return te.kernel([a, b], te.compute((n, m), lambda i, j: te.sum(a[i, k] * b[k, j], k)))


def centred_rows(n, m):
    x, k = te.placeholder((n, m)), te.reduce_axis(m, "k")
    peak = te.compute((n,), lambda i: te.max(x[i, k], k), "peak")
    return te.kernel([x], te.compute((n, m), lambda i, j: te.exp(x[i, j] - peak[i])))


def padded_blur(n, m):
    x = te.placeholder((n, m))
    rows, columns = x.shape
    wide = te.compute(
        (rows, columns + 2),
        lambda p, q: te.if_else((q >= 1) & (q <= columns), x[p, q - 1], 0.0),
        "wide",
        inline=False,
    )
    r = te.reduce_axis(3, "r")
    return te.kernel([x], te.compute((n, m), lambda i, j: te.sum(wide[i, j + r], r)))


def recurrence(n, m, generator):
    """Reads its own output at a random distance, so that many steps are illegal."""
    down, right = generator.randint(-1, 1), generator.randint(-2, 2)
    return tg.parse(f"""
@kernel
def recurrence(x: f32[{n}, {m}], y: Out[f32[{n}, {m}]]):
    for a in range({n}):
        for b in range({m}):
            y[a, b] = x[a, b]
    for i in range({n} - 2):
        carried = alloc(f32[()])
        carried = x[i, 0]
        for j in range({m} - 4):
            y[i + 1, j + 2] = y[i + 1 + {down}, j + 2 + {right}] * 0.5 + carried
            if j % 3 == {generator.randint(0, 5)}:
                carried = carried + x[i, j]
""").kernels[0]


def random_step(schedule, generator):
    loop, other = generator.choice(schedule.loops), generator.choice(schedule.loops)
    kernel = schedule.kernel
    buffer = generator.choice([*kernel.params, *allocated_buffers(kernel.body)]).name
    some_loops = generator.sample(schedule.loops, min(len(schedule.loops), generator.randint(2, 4)))
    reshaping = [
        lambda: schedule.split(loop, generator.choice([2, 3, 4, 8])),
        lambda: schedule.fuse(loop, other),
        lambda: schedule.reorder(*some_loops),
        lambda: schedule.cache_read(buffer, loop, layout=generator.choice(["reading", "memory"])),
        lambda: schedule.prefetch(buffer, ahead=loop, at=other),
        lambda: schedule.rfactor(loop),
    ]
    staging = [lambda: schedule.cache_write(buffer), lambda: schedule.compute_at(buffer, loop)]
    marking = [
        lambda m=m: m(loop) for m in (schedule.parallel, schedule.vectorize, schedule.unroll)
    ]
    done = len(schedule.steps)
    return generator.choice(reshaping + (staging * 6 if done < 2 else marking * (done // 3)))()


@seeds(quick=80, full=900)
def test_random_schedule(seed):
    generator = random.Random(seed)
    n, m = (generator.choice([name, size]) for name, size in SIZES.items())
    makers = [product, centred_rows, padded_blur, lambda n, m: recurrence(n, m, generator)]
    naive = makers[seed % 4](n, m)
    schedule, wanted = tg.Schedule(naive), generator.randint(3, 9)
    for _ in range(100):
        try:
            schedule = random_step(schedule, generator)
        except tg.DiagnosticError:
            continue
        if len(schedule.steps) == wanted:
            break
    assert schedule.steps
    inputs = [floats(*(SIZES.get(str(d), d) for d in buffer.shape)) for buffer in naive.inputs]
    expected = tg.interpret(naive, *inputs)
    assert_close(tg.interpret(schedule.kernel, *inputs), expected)
    assert_close(native(schedule.kernel)(*inputs), expected)
