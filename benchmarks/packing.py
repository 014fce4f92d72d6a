"""How tightly and how quickly buffers are packed.

    python benchmarks/packing.py [FOLDER] [--seconds 60] [--random-state 0] [--minimise]

FOLDER holds CSV files named NAME.CAPACITY.csv, such as those in benchmarks/challenging of
https://github.com/google/minimalloc, and perhaps a cases.json of small problems with known
answers. Without it, hill climbing is measured on generated lifetimes like those of models.
The exit status is 1 if a known answer or a capacity is missed.
"""

import argparse
import json
import sys
from pathlib import Path
from time import perf_counter, process_time

import tensorglass as tg
from tensorglass.compiler.packing.packers import BUILT_IN, pack
from tensorglass.compiler.packing.problem import Buffer, Pool, Problem
from tensorglass.compiler.packing.table import read_buffers

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from support.lifetimes import MODELS

GREEDY = ("greedy_by_size", "greedy_by_conflicts")


def timed(problem, algorithm, **options):
    """The plan, or else the nearest miss, and the time that it took."""
    wall, cpu = perf_counter(), process_time()
    try:
        plan = pack(problem, algorithm, **options)
    except tg.PoolOverflowError as error:
        plan = error.plan
    return plan, f"{perf_counter() - wall:6.2f} s wall {process_time() - cpu:6.2f} s CPU"


def gives_known_answer(case, algorithm):
    problem = Problem(
        [Buffer(name, size, 0, 1) for name, size in case["buffers"].items()],
        [Pool(pool["name"], pool["cap"], case["alignment"]) for pool in case["pools"]],
        case["conflicts"],
    )
    try:
        plan = pack(problem, algorithm)
    except tg.PoolOverflowError as error:
        return case.get("error") == "PoolOverflowError" and error.pressure == case["lower_bound"]
    if "error" in case or plan.pressure != case["lower_bound"]:
        return False
    if algorithm not in GREEDY:
        return plan.pool_sizes == case["optimum"]
    offsets = {name: offset for name, (_, offset) in plan.placements.items()}
    return plan.pool_sizes == case[algorithm] and offsets == case.get("greedy_offsets", offsets)


def check_cases(path):
    passed = True
    for case in json.loads(path.read_text("utf-8"))["cases"]:
        wrong = [algorithm for algorithm in BUILT_IN if not gives_known_answer(case, algorithm)]
        print(f"{case['name']:20}", f"WRONG: {', '.join(wrong)}" if wrong else "as known")
        passed &= not wrong
    return passed


def measure_table(path, arguments):
    buffers = read_buffers(path)
    suffix = Path(path.stem).suffix[1:]
    capacity = int(suffix) if suffix.isdecimal() and not arguments.minimise else None
    unbounded = Problem(buffers, [Pool("main", alignment=1)])
    capped = Problem(buffers, [Pool("main", capacity, alignment=1)])
    print(f"{path.name}: {len(buffers)} buffers, pressure {unbounded.pressure:,}")
    for algorithm in BUILT_IN:
        problem = capped if algorithm == "best" else unbounded
        plan, time = timed(
            problem, algorithm, seconds=arguments.seconds, random_state=arguments.random_state
        )
        print(f"  {algorithm:20} {plan.total:12,} {plan.ratio:6.3f} x pressure {time}", flush=True)
    return capacity is None or plan.total <= capacity


def measure_models(random_state):
    for name, generate in MODELS.items():
        for count in (100, 500, 2_000, 10_000):
            problem = Problem(generate(count), [Pool("main")])
            greedy = min(pack(problem, algorithm).ratio for algorithm in GREEDY)
            plan, time = timed(problem, "hill_climb", random_state=random_state)
            print(f"{name:12} {count:6}: greedy {greedy:.3f}, hill_climb {plan.ratio:.3f} {time}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--random-state", type=int, default=0)
    parser.add_argument("--minimise", action="store_true", help="do not tell best the capacity")
    arguments = parser.parse_args()
    if arguments.folder is None:
        measure_models(arguments.random_state)
        return 0
    passed = [check_cases(path) for path in arguments.folder.glob("cases.json")]
    passed += [measure_table(path, arguments) for path in sorted(arguments.folder.glob("*.csv"))]
    if not passed:
        parser.error(f"{arguments.folder} holds neither a CSV file nor cases.json.")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
