"""Tensorglass beside ONNX Runtime on real models: run time, agreement and compile time.

    python benchmarks/models.py [minilm] [resnet]

Run it on a quiet machine. docs/performance.md has the method and the latest figures.
"""

import argparse
import os
import subprocess
import sys
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import onnxruntime
from real_models import MODELS, Model
from timing import interleaved_medians, peer_session

import tensorglass as tg

ROUNDS = 15
CALLS_PER_ROUND = 5
COMPILE_ROUNDS = 7


def shapes_of(model: Model) -> dict[str, tuple[int, ...]]:
    return {name: array.shape for name, array in model.make_inputs().items()}


def compare(model: Model, executable: object, threads: int) -> str:
    inputs = model.make_inputs()
    ours = tg.VirtualMachine(executable, tg.cpu(), threads=threads)["main"]
    peer = peer_session(model.fetch(), threads)
    expected = peer.run(None, inputs)[0]
    error = np.abs(ours(**inputs) - expected).max() / np.abs(expected).max()
    contenders = [lambda: ours(**inputs), lambda: peer.run(None, inputs)]
    mine, theirs = interleaved_medians(contenders, ROUNDS, CALLS_PER_ROUND)
    times = f"{mine * 1000:.1f} ms | {theirs * 1000:.1f} ms | {mine / theirs:.2f}"
    return f"| {model.title} | {threads} | {times} | {error:.0e} |"


def seconds_in_new_process(statement: str) -> float:
    """Time a statement in a fresh interpreter whose kernel cache is empty."""
    script = f"import time; t = time.perf_counter(); {statement}; print(time.perf_counter() - t)"
    with TemporaryDirectory() as cache:
        environment = os.environ | {"TENSORGLASS_CACHE": cache}
        return float(subprocess.check_output([sys.executable, "-c", script], env=environment))


def time_compiling(model: Model) -> str:
    module = f"tg.from_onnx({str(model.fetch())!r}, shapes={shapes_of(model)})"
    samples: dict[str, list[float]] = {"compile": [], "trace": []}
    for _ in range(COMPILE_ROUNDS):
        for name, seconds in samples.items():
            seconds.append(seconds_in_new_process(f"import tensorglass as tg; tg.{name}({module})"))
    plain, traced = (median(seconds) for seconds in samples.values())
    return f"| {model.title} | {plain:.1f} s | {traced:.1f} s | {traced / plain - 1:+.0%} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=f"any of {', '.join(MODELS)}; all by default")
    names = parser.parse_args().models or list(MODELS)
    if not set(names) <= set(MODELS):
        parser.error(f"the models are {', '.join(MODELS)}")
    models = [MODELS[name] for name in names]
    print(f"{tg.Target().processor.name}, ONNX Runtime {onnxruntime.__version__}\n")

    print("| Model | Threads | Tensorglass | ONNX Runtime | Ratio | Error |\n" + "|---" * 6 + "|")
    for model in models:
        executable = tg.compile(tg.from_onnx(model.fetch(), shapes=shapes_of(model)))
        for threads in (1, 2):
            print(compare(model, executable, threads), flush=True)

    print("\n| Model | `tg.compile` | `tg.trace` | Added by the trace |\n" + "|---" * 4 + "|")
    for model in models:
        print(time_compiling(model), flush=True)

    importing = median(seconds_in_new_process("import tensorglass") for _ in range(COMPILE_ROUNDS))
    print(f"\n`import tensorglass`: {importing:.2f} s")


if __name__ == "__main__":
    main()
