"""How true a profile is, and what it costs: `python benchmarks/profiler.py [MODEL ...]`.

For each model, these take turns, in an order that changes from round to round:

    plain      vm["main"](...) on a machine that has never been profiled, timed from outside
    profiled   a turn of the sampler behind `vm.profile`, on a second machine
    after      vm["main"](...) on that second machine, with no instrument set
    hook       vm["main"](...) on a third machine, with a `Timer` as its instrument

Each percentage is the median, over the rounds, of the ratio to that round's plain call.
"""

import argparse
import gc
import random
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from statistics import median

import numpy as np
from real_models import MODELS, Model

import tensorglass as tg

MOST_ROUNDS = 200  # which is as many runs as a sampler keeps of these models


def microseconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return 1e6 * (time.perf_counter() - start)


def measure(model: Model, threads: int | None, seconds: float) -> str:
    inputs = model.make_inputs()
    shapes = {name: array.shape for name, array in inputs.items()}
    executable = tg.compile(tg.from_onnx(model.fetch(), shapes=shapes))
    fresh, used, hooked = (tg.VirtualMachine(executable, threads=threads) for _ in range(3))
    hooked.set_instrument(tg.profiling.Timer())
    sampler = used.sampler("main", **inputs)
    machines = {"plain": fresh, "after": used, "hook": hooked}
    calls = {name: partial(vm["main"], **inputs) for name, vm in machines.items()}
    for call in [*calls.values()] * 2:  # A machine replays from its third call on.
        call()
    calls["profiled"] = sampler.take
    times: dict[str, list[float]] = {name: [] for name in calls}
    deadline = time.monotonic() + seconds
    while sampler.count < MOST_ROUNDS and time.monotonic() < deadline:
        for name in random.Random(sampler.count).sample(list(calls), len(calls)):
            times[name].append(microseconds(calls[name]))
    profile = sampler.profile()
    plain = np.array(times["plain"])
    kernels = np.sum([row.samples_us for row in profile.rows if row.kind == "kernel"], axis=0)
    ratios = (kernels, profile.profiled_us, times["after"], times["hook"])
    # A comparison takes 80 runs at the least, for which the slowest models have no time.
    has_time = 80 * median(plain) / 1e6 < seconds
    itself = tg.profiling.compare(fresh, used, **inputs).verdict if has_time else "not compared"
    cells = [
        model.title,
        str(sampler.count),
        f"{median(plain) / 1000:.1f} ms",
        f"{profile.kernels_us / 1000:.1f} ms",
        *(f"{np.median(np.array(each) / plain) - 1:+.1%}" for each in ratios),
        f"{sum(row.flops for row in profile.rows) / 1e9:.2f}",
        f"{sum(row.executed_flops for row in profile.rows) / 1e9:.2f}",
        itself,
    ]
    return f"| {' | '.join(cells)} |"


def measure_live(threads: int | None) -> None:
    """The bundled model makes as many runs in seconds as ResNet-50 does in ten minutes."""
    live = tg.profiling.live(tg.examples.stroke_classifier(), threads=threads)
    tracemalloc.start()
    for wanted in (1000, 6000):
        while (runs := live.profile.configuration["runs"]) < wanted:
            time.sleep(0.1)
        gc.collect()
        print(f"Live, after {runs:,} runs: {tracemalloc.get_traced_memory()[0] / 1e6:.2f} MB held")
    tracemalloc.stop()
    print(f"Stop took {microseconds(live.stop) / 1000:.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"of {', '.join(MODELS)}")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--seconds", type=float, default=8, help="of turns, for each model")
    arguments = parser.parse_args()
    ceilings = partial(tg.profiling.ceilings, arguments.threads)
    for title in ("first", "again"):
        print(f"Ceilings, {title}: {microseconds(ceilings) / 1e6:.2f} s")
    print(ceilings())
    headings = ["Model", "Rounds", "Plain", "Kernels", "Kernels to plain", "Profiled", "After"]
    headings += ["Hook", "Useful GFLOP", "Executed GFLOP", "Against itself"]
    print(f"\n| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
    for name in arguments.models or MODELS:
        print(measure(MODELS[name], arguments.threads, arguments.seconds), flush=True)
    print()
    measure_live(arguments.threads)


if __name__ == "__main__":
    main()
