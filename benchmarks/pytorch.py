"""Models straight from transformers: compiled by us, by way of ONNX, and run by PyTorch.

    python benchmarks/pytorch.py [MODEL ...] [--skip-inductor] [--threads N ...]

Inductor is the default backend of torch.compile. It needs a C++ compiler, and minutes to compile.
"""

import argparse
from collections.abc import Callable
from typing import Any

import torch
import transformers
from models import CALLS_PER_ROUND, ROUNDS, THREADS, milliseconds, our_call, print_row, start_table
from real_models import MODELS, Model
from timing import take_turns

import tensorglass as tg

Call = Callable[[], Any]


def contenders(model: Model, with_inductor: bool) -> dict[str, Call]:
    """Those that follow `torch.set_num_threads`. Each gives the model's first result."""
    eager = model.build().eval()
    inputs = {name: torch.from_numpy(array) for name, array in model.make_inputs().items()}
    modules = {
        "compile_torch": tg.compile_torch(eager, inputs),
        "eager": eager,
        "backend": torch.compile(eager, backend="tensorglass"),
    }
    if with_inductor:
        modules["Inductor"] = torch.compile(eager)
    return {name: lambda each=each: each(**inputs)[0] for name, each in modules.items()}


def compare(model: Model, thread_counts: list[int], with_inductor: bool) -> None:
    torch.compiler.reset()
    calls = contenders(model, with_inductor)
    for threads in thread_counts:
        torch.set_num_threads(threads)
        expected = calls["eager"]()
        ours = [calls[name]() for name in ("compile_torch", "backend")]
        error = max((each - expected).abs().max() / expected.abs().max() for each in ours)
        timed = [our_call(model, threads), *calls.values()]
        onnx, direct, eager, *others = take_turns(timed, ROUNDS, CALLS_PER_ROUND, threads)
        times = [*map(milliseconds, (direct, onnx, eager, *others)), "skipped"][:5]
        ratios = (f"{direct.over(peer):.2f}" for peer in (onnx, eager))
        print_row(model.title, threads, *times, *ratios, f"{error:.0e}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=f"any of {', '.join(MODELS)}; all by default")
    parser.add_argument("--skip-inductor", action="store_true")
    parser.add_argument("--threads", type=int, nargs="+", default=THREADS)
    arguments = parser.parse_args()
    if not set(arguments.models) <= set(MODELS):
        parser.error(f"the models are {', '.join(MODELS)}")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    print(f"{tg.Target().processor.name}, PyTorch {torch.__version__}")
    runs = ("`compile_torch`", "From ONNX", "Eager", "Our backend", "Inductor")
    start_table("Model", "Threads", *runs, "Over ONNX", "Over eager", "Error")
    with torch.no_grad():
        for name in arguments.models or MODELS:
            compare(MODELS[name], arguments.threads, not arguments.skip_inductor)


if __name__ == "__main__":
    main()
