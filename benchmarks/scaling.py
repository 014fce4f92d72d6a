"""Measure how the cost of compiling grows with the graph: python benchmarks/scaling.py [shapes]

Each point has a fresh process and an empty cache. The process first compiles a tiny program, so
that what is loaded only once does not flatter the larger size. Times are CPU seconds, with those
of child processes. Memory is the peak of the resident set above that baseline. It needs Linux.
"""

import argparse
import multiprocessing
import os
import re
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import onnx
from large_graphs import SHAPES, chain, text_chain

import tensorglass as tg

MOST_GROWTH = 1.2  # times that of the number of operators


class Cost(NamedTuple):
    reading: float  # seconds
    compiling: float
    megabytes: float


def cpu_seconds() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def peak_megabytes() -> float:
    [kilobytes] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kilobytes) * 1024 / 1e6


def write(program: onnx.ModelProto | str, folder: str) -> Path:
    if isinstance(program, str):
        path, data = Path(folder, "large.tgir"), program.encode()
    else:
        path, data = Path(folder, "large.onnx"), program.SerializeToString()
    path.write_bytes(data)
    return path


def measure_here(shape: str, path: Path, how: str) -> Cost:
    """`how` is "compile" or "trace"."""
    with TemporaryDirectory() as cache:
        os.environ["TENSORGLASS_CACHE"] = cache
        tg.parse(text_chain(4))
        tg.compile(tg.from_onnx(chain(4)))
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        baseline, start = peak_megabytes(), cpu_seconds()
        module = tg.from_onnx(path) if path.suffix == ".onnx" else tg.parse(path.read_text())
        read = cpu_seconds()
        getattr(tg, how)(module, pools=SHAPES[shape].pools)
        return Cost(read - start, cpu_seconds() - read, peak_megabytes() - baseline)


def measure(shape: str, operators: int) -> list[float]:
    """The figures of one size, in the order of the table's columns."""
    context = multiprocessing.get_context("forkserver")
    with (
        TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, context, max_tasks_per_child=1) as fresh,
    ):
        path = write(SHAPES[shape].build(operators), folder)
        compiled, traced = (
            fresh.submit(measure_here, shape, path, how).result() for how in ("compile", "trace")
        )
    reading = min(compiled.reading, traced.reading)
    return [reading, compiled.compiling, compiled.megabytes, traced.compiling, traced.megabytes]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", help=f"among {', '.join(SHAPES)}; by default, all")
    parser.add_argument("--operators", type=int, nargs=2, default=(1000, 10000))
    options = parser.parse_args()
    if unknown := set(options.shapes) - set(SHAPES):
        parser.error(f"there is no shape {min(unknown)}")
    multiprocessing.set_forkserver_preload([tg.compile.__module__, tg.from_onnx.__module__])
    few, many = options.operators
    print(f"At {many:,} operators, and in brackets the growth from {few:,}.\n")
    print("| Shape | Read, s | Compile, s | Peak, MB | Trace, s | Peak, MB |")
    print("|---|---|---|---|---|---|")
    too_steep = []
    for shape in options.shapes or SHAPES:
        pairs = list(zip(measure(shape, few), measure(shape, many), strict=True))
        cells = [f"{large:.1f} ({large / small:.1f}x)" for small, large in pairs]
        print(f"| `{shape}` | {' | '.join(cells)} |", flush=True)
        if any(large > small * MOST_GROWTH * many / few for small, large in pairs):
            too_steep.append(shape)
    if too_steep:
        sys.exit(f"Over {MOST_GROWTH * many / few:g}-fold: {', '.join(too_steep)}.")


if __name__ == "__main__":
    main()
