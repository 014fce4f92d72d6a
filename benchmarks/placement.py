"""How the time of PlanDevices grows with the number of operators."""

import statistics
import time

import tensorglass as tg
from tensorglass.runtime.core.garbage import without_collections

RUNS = 5


def residual_chain(operators: int) -> tg.IRModule:
    """Blocks of four operators, each of which reads its input twice. Every 25th changes device."""
    lines = ["@graph", "def main(x: f32[n, 8], w: f32[8, 8]):"]
    for block in range(operators // 4):
        result = "x + tanh(relu(x @ w))"
        lines.append(
            f'    x = on({result}, "cpu:{block // 25 % 3}")'
            if block % 25 == 24
            else f"    x = {result}"
        )
    return tg.parse("\n".join([*lines, "    return x"]))


@without_collections()  # as in the pipeline
def seconds_to_plan(module: tg.IRModule) -> float:
    start = time.perf_counter()
    tg.passes.PlanDevices()(module)
    return time.perf_counter() - start


def main() -> None:
    print("| Operators | Copies | Seconds | Microseconds each |\n|---|---|---|---|")
    for operators in (1_000, 10_000, 40_000):
        module = residual_chain(operators)
        seconds = statistics.median(seconds_to_plan(module) for _ in range(RUNS))
        copies = len(tg.plan_devices(module).copies)
        print(f"| {operators:,} | {copies} | {seconds:.3f} | {seconds / operators * 1e6:.0f} |")


if __name__ == "__main__":
    main()
