"""Tensorglass beside ONNX Runtime and OpenVINO on real models: speed, agreement, compile time.

    python benchmarks/models.py [MODEL ...]

Run it on a quiet machine. docs/performance.md has the method and the latest figures.
"""

import argparse
import os
import subprocess
import sys
from collections.abc import Callable
from importlib.metadata import version
from statistics import geometric_mean, median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from other_models import OTHER_MODELS
from real_models import MODELS, Model
from timing import Turns, peer_session, take_turns

import tensorglass as tg

THREADS = (1, 2)
ROUNDS = 21
CALLS_PER_ROUND = 1
COMPILE_ROUNDS = 5


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def start_table(*headings: str) -> None:
    print()
    print_row(*headings)
    print("|---" * len(headings) + "|")


def milliseconds(turns: Turns) -> str:
    return f"{turns.typical * 1000:.1f} ms"


def shapes_of(model: Model) -> dict[str, tuple[int, ...]]:
    return {name: array.shape for name, array in model.make_inputs().items()}


def our_call(model: Model, threads: int, is_fixed: bool = True) -> Callable[[], Any]:
    module = tg.from_onnx(model.fetch(), shapes=shapes_of(model) if is_fixed else None)
    run = tg.VirtualMachine(tg.compile(module), tg.cpu(), threads=threads)["main"]
    inputs = model.make_inputs()
    return lambda: run(**inputs)


def onnxruntime_call(model: Model, threads: int) -> Callable[[], Any]:
    session, inputs = peer_session(model.fetch(), threads), model.make_inputs()
    return lambda: session.run(None, inputs)[0]


def openvino_call(model: Model, threads: int) -> Callable[[], Any]:
    sys.modules["openvino_telemetry"] = None  # keeps OpenVINO from loading its telemetry
    import openvino

    core, inputs = openvino.Core(), model.make_inputs()
    network = core.read_model(model.fetch())
    network.reshape({name: list(shape) for name, shape in shapes_of(model).items()})
    options = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",  # it would choose bfloat16 where it can
        "ENABLE_CPU_PINNING": False,  # or it would pin the thread that the others use too
    }
    request = core.compile_model(network, "CPU", options).create_infer_request()
    return lambda: request.infer(inputs, share_inputs=True, share_outputs=True)


def compare_running(models: list[Model]) -> None:
    start_table("Model", "Threads", "Tensorglass", "ONNX Runtime", "OpenVINO", "Ratio", "Error")
    ratios: dict[int, list[float]] = {threads: [] for threads in THREADS}
    for model in models:
        for threads in THREADS:
            calls = [make(model, threads) for make in (our_call, onnxruntime_call, openvino_call)]
            expected = calls[1]()
            error = np.abs(calls[0]() - expected).max() / np.abs(expected).max()
            ours, *peers = times = take_turns(calls, ROUNDS, CALLS_PER_ROUND, threads)
            ratios[threads].append(max(map(ours.over, peers)))
            figures = (*map(milliseconds, times), f"{ratios[threads][-1]:.2f}", f"{error:.0e}")
            print_row(model.title, threads, *figures)
    for threads, each in ratios.items():
        print_row("Geometric mean", threads, "", "", "", f"{geometric_mean(each):.2f}", "")


def compare_symbolic(model: Model) -> None:
    start_table("Model", "Threads", "Symbolic sizes", "Fixed sizes", "Ratio")
    for threads in THREADS:
        calls = [our_call(model, threads, is_fixed) for is_fixed in (False, True)]
        symbolic, fixed = times = take_turns(calls, ROUNDS, CALLS_PER_ROUND, threads)
        print_row(model.title, threads, *map(milliseconds, times), f"{symbolic.over(fixed):.2f}")


def in_new_process(statement: str, cache: str, setup: str = "import onnx") -> tuple[float, float]:
    """The seconds that a statement takes in a fresh interpreter, and that one's peak megabytes."""
    script = (
        f"{setup}; import time\n"
        f"start = time.perf_counter(); {statement}; end = time.perf_counter()\n"
        "peak = open('/proc/self/status').read().split('VmHWM:')[1].split()[0]\n"
        "print(end - start, int(peak) * 1024 / 1e6)"
    )
    environment = os.environ | {"TENSORGLASS_CACHE": cache}
    seconds, megabytes = subprocess.check_output(
        [sys.executable, "-c", script], env=environment
    ).split()
    return float(seconds), float(megabytes)


def compare_compiling(models: list[Model]) -> None:
    start_table("Model", "Empty cache", "Warm cache", "Trace adds", "Weights", "Peak memory")
    for model in models:
        module = f"tg.from_onnx({str(model.fetch())!r}, shapes={shapes_of(model)})"
        compiling, tracing = (
            f"import tensorglass as tg; tg.{f}({module})" for f in ("compile", "trace")
        )
        rounds = []
        for _ in range(COMPILE_ROUNDS):
            with TemporaryDirectory() as cache, TemporaryDirectory() as other:
                runs = [(compiling, cache), (compiling, cache), (tracing, other)]
                rounds.append([in_new_process(*run) for run in runs])
        cold, warm, traced = (
            median(seconds for seconds, _ in each) for each in zip(*rounds, strict=True)
        )
        weights = sum(array.nbytes for array in tg.from_onnx(model.fetch()).constants.values())
        peak = max(megabytes for each in rounds for _, megabytes in each)
        times = (f"{cold:.1f} s", f"{warm:.1f} s", f"{traced / cold - 1:+.0%}")
        print_row(model.title, *times, f"{weights / 1e6:.0f} MB", f"{peak:.0f} MB")
    for statement in ("import tensorglass", "import onnx"):
        seconds = median(in_new_process(statement, "", "pass")[0] for _ in range(COMPILE_ROUNDS))
        print(f"\n`{statement}`: {seconds:.2f} s")


def main() -> None:
    known = [*MODELS, *OTHER_MODELS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=f"any of {', '.join(known)}; all by default")
    names = parser.parse_args().models or known
    if not set(names) <= set(known):
        parser.error(f"the models are {', '.join(known)}")
    headline, others = (
        [table[name] for name in names if name in table] for table in (MODELS, OTHER_MODELS)
    )
    peers = f"ONNX Runtime {version('onnxruntime')}, OpenVINO {version('openvino')}"
    print(f"{tg.Target().processor.name}, {peers}")
    for models in filter(None, (headline, others)):
        compare_running(models)
    if "minilm" in names:
        compare_symbolic(MODELS["minilm"])
    if headline:
        compare_compiling(headline)


if __name__ == "__main__":
    main()
