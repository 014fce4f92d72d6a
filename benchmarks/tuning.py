"""The tuner's four figures, each by itself. Run them on a quiet machine.

python benchmarks/tuning.py rate      trials a second, on a kernel of about a millisecond
python benchmarks/tuning.py matmul    a user's template for 512x512x512, beside OpenBLAS
python benchmarks/tuning.py search    XGBoost beside random search, on a replayed table
python benchmarks/tuning.py models    whole models, tuned beside untuned
"""

import argparse
import time
from dataclasses import replace
from math import inf
from pathlib import Path
from statistics import geometric_mean, median
from tempfile import TemporaryDirectory

import numpy as np
from real_models import MODELS
from threadpoolctl import threadpool_info, threadpool_limits
from timing import take_turns

import tensorglass as tg
from tensorglass import te
from tensorglass.compiler.tuning.builder import Built

SEEDS = 5
RANDOM_TRIALS = 500
TABLE_SIZE, TEACHER_SIZE, TEACHER_TRIALS = 256, 192, 300


@tg.tuning.template
def matmul(knobs, size):
    """The naive product, and the steps of docs/schedules.md with their numbers left open."""
    lanes = knobs.target.lanes("f32")
    rows = knobs.define_knob("rows", [1, 2, 3, 4, 5, 6, 8])
    vectors = knobs.define_knob("vectors", [1, 2, 3, 4, 6])
    steps = knobs.define_knob("steps", [1, 2, 4, 8])
    order = knobs.define_knob("order", ["strips", "panels", "copied panels"])
    block = knobs.define_knob("block", [size, 2, 4, 16])

    a, b = te.placeholder((size, size), name="a"), te.placeholder((size, size), name="b")
    k = te.reduce_axis(size, "k")
    c = te.compute((size, size), lambda i, j: te.sum(a[i, k] * b[k, j], k), name="c")
    outer, inner = ("strip", "panel") if order == "strips" else ("panel", "strip")
    schedule = (
        tg.Schedule(te.kernel([a, b], c, name="matmul"))
        .cache_write("c", name="acc")
        .compute_at("acc", "j")
        .split("i", rows, names=("strip", "row"))
        .split("j", vectors * lanes, names=("panel", "column"))
        .split("column", lanes, names=("vector", "lane"))
    )
    tiles = [outer, inner]
    if block < size:
        schedule = schedule.split(inner, block, names=("block", "within"))
        tiles = ["block", outer, "within"]
    schedule = schedule.reorder(*tiles, "k", "row", "vector", "lane")
    if order == "copied panels":
        schedule = schedule.cache_read("b", "panel")
    schedule = schedule.split("k", steps, names=("ks", "step")).parallel(tiles[0])
    return schedule.vectorize("lane").unroll("vector").unroll("row").unroll("step")


def rate(options: argparse.Namespace) -> None:
    weights = {"w": np.random.default_rng(0).standard_normal((384, 1536), np.float32)}
    text = '@graph\ndef main(x: f32[128, 384]):\n    return relu(matmul(x, const("w")))'
    records, start = [], time.perf_counter()
    module = tg.parse(text, weights)
    tg.tune(module, trials=options.trials, log=None, callbacks=[records.extend])
    seconds = time.perf_counter() - start
    trials = [record for record in records if not record.is_verdict]
    ran = [record.cost for record in trials if record.cost < inf]
    print(f"{len(trials)} trials in {seconds:.1f} s, with start-up and confirming the winner")
    print(f"{len(trials) / seconds:.1f} a second, or {len(ran) / seconds:.1f} of those that ran")
    print(f"The typical candidate takes {1000 * median(ran):.2f} ms")


def beside_openblas(options: argparse.Namespace) -> None:
    size, threads, start = 512, options.threads, time.perf_counter()
    budget = {"trials": round(4 * options.seconds), "seconds": options.seconds}
    records = tg.tune(matmul.task(size), log=None, threads=threads, **budget)
    print(f"{records.table()}\n{records[0].knobs}, after {time.perf_counter() - start:.0f} s")
    with tg.tuning.apply_history_best(records):
        run = tg.VirtualMachine(tg.compile(matmul(size).kernel), threads=threads)["main"]
    a, b = np.random.default_rng(0).standard_normal((2, size, size), np.float32)
    out = np.empty_like(a)
    [blas] = {each["internal_api"] for each in threadpool_info() if each["user_api"] == "blas"}
    with threadpool_limits(threads):
        ours, theirs = take_turns([lambda: run(a, b), lambda: np.matmul(a, b, out)], 41, 5, threads)
    error = np.abs(run(a, b) - out).max() / np.abs(out).max()
    speeds = (f"{2 * size**3 / each.typical / 1e9:.1f}" for each in (ours, theirs))
    print("GFLOPS: {} against {}".format(*speeds), f"of {blas}, on {threads} thread(s)")
    print(f"{theirs.over(ours):.2f} of its speed, with an error of {error:.0e}")


class Replay(tg.tuning.Builder, tg.tuning.Runner):
    """Answers from a table of measured trials. A candidate's "code" is its index."""

    def __init__(self, table: dict[int, tg.tuning.Record]) -> None:
        self.table, self.threads = table, 1

    def close(self) -> None:
        pass

    def describe(self, task, configs):
        return [self.table[task.space.index(each)].features for each in configs]

    def build(self, task, configs):
        indices = map(task.space.index, configs)
        return [Built(b"%d" % index, None, self.table[index].features, 0) for index in indices]

    def run(self, task, candidates):
        return enumerate(self.table[int(each.executable)].result for each in candidates)


def measured(task: tg.tuning.Task, trials: int, log: Path) -> dict[int, tg.tuning.Record]:
    """So many random configs, from the log or else measured now, each with its quickest repeat."""
    tuner, keep = tg.tuning.RandomTuner(task, random_state=SEEDS), tg.tuning.log_to_file(log)
    tuner.load_history(log)
    runner = tg.tuning.Runner(number=2, repeat=8, threads=1)
    tuner.tune(max(trials - len(tuner.trials), 0), callbacks=[keep], runner=runner)
    return {
        index: replace(
            each, result=replace(each.result, costs=tuple(sorted(each.result.costs)[:1]))
        )
        for index, each in tuner.trials.items()
    }


def search(options: argparse.Namespace) -> None:
    task = matmul.task(TABLE_SIZE)
    with TemporaryDirectory() as folder:
        log = options.log or Path(folder, "table.jsonl")
        replay = Replay(measured(task, len(task.space), log))
        teacher = list(measured(matmul.task(TEACHER_SIZE), TEACHER_TRIALS, log).values())

    def costs(kind: type, seed: int, history: list[tg.tuning.Record]) -> list[float]:
        tuner = kind(task, random_state=seed, batch_size=options.batch)
        tuner.load_history(history)
        return [each.cost for each in tuner.tune(RANDOM_TRIALS, builder=replay, runner=replay)]

    print(
        f"Replayed: every search reads one table of all {len(task.space):,} configs of {task.name},"
    )
    print(f"each measured once. Transfer is from {len(teacher)} trials at size {TEACHER_SIZE}.")
    goals = [min(costs(tg.tuning.RandomTuner, seed, [])) for seed in range(SEEDS)]
    print("Random search's best, in ms:", *(f"{1000 * goal:.4f}" for goal in goals))
    for title, history in (("XGBoost", []), ("With transfer", teacher)):
        # Other seeds, or the first batch would be random search's own.
        runs = [costs(tg.tuning.XGBTuner, 100 + seed, history) for seed in range(SEEDS)]
        for what, slack in (("reach it", 1), ("come within 1% of it", 1.01)):
            counts = [
                next((n for n, cost in enumerate(run, start=1) if cost <= slack * goal), inf)
                for run, goal in zip(runs, goals, strict=True)
            ]
            print(f"{title}, trials to {what}: {counts}, median {median(counts)}")


def models(options: argparse.Namespace) -> None:
    speedups, threads = [], options.threads
    for model in (MODELS[name] for name in options.names or MODELS):
        inputs, start = model.make_inputs(), time.perf_counter()
        module = tg.from_onnx(model.fetch(), shapes={name: x.shape for name, x in inputs.items()})
        # So many trials that the clock ends the search. Their number also sets the batches' size.
        budget = {"trials": round(20 * options.seconds), "seconds": options.seconds}
        records = tg.tune(module, log=options.log, threads=threads, **budget)
        print(f"\n{model.title}, after {time.perf_counter() - start:.0f} s\n{records.table()}")
        executables = tg.compile(module), tg.compile(module, records=records)
        runs = [tg.VirtualMachine(each, threads=threads)["main"] for each in executables]
        calls = [lambda run=run, inputs=inputs: run(**inputs) for run in runs]
        expected, actual = (np.asarray(r[0] if isinstance(r := c(), tuple) else r) for c in calls)
        error = np.abs(actual - expected).max() / np.abs(expected).max()
        untuned, tuned = take_turns(calls, 41, 1, threads=1)  # they share one pool of threads
        speedups.append(untuned.over(tuned))
        times = f"{1000 * untuned.typical:.1f} ms untuned, {1000 * tuned.typical:.1f} ms tuned"
        print(
            f"{model.title}: {times}: {speedups[-1]:.3f} times as fast, error {error:.0e}",
            flush=True,
        )
    print(f"Geometric mean {geometric_mean(speedups):.3f}, least {min(speedups):.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parts = parser.add_subparsers(required=True)
    part = parts.add_parser("rate")
    part.add_argument("--trials", type=int, default=200)
    part.set_defaults(run=rate)
    part = parts.add_parser("matmul")
    part.add_argument("--seconds", type=float, default=110)
    part.add_argument("--threads", type=int, default=1)
    part.set_defaults(run=beside_openblas)
    part = parts.add_parser("search")
    part.add_argument("--log", type=Path, help="keep the table here, to replay it another time")
    part.add_argument("--batch", type=int, default=64)
    part.set_defaults(run=search)
    part = parts.add_parser("models")
    part.add_argument("names", nargs="*", help=f"any of {', '.join(MODELS)}; all by default")
    part.add_argument("--seconds", type=float, default=600, help="for each model")
    part.add_argument("--threads", type=int, default=2)
    part.add_argument("--log", type=Path, help="keep the trials, and carry on from those in it")
    part.set_defaults(run=models)
    options = parser.parse_args()
    options.run(options)


if __name__ == "__main__":
    main()
