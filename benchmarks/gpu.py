"""Matmul beside cuBLAS, and two models beside eager PyTorch, on an NVIDIA GPU.

    python benchmarks/gpu.py
    compute-sanitizer --error-exitcode 1 python benchmarks/gpu.py --once
    python benchmarks/gpu.py --simulate --small      # tries this script out, without a GPU

It needs only a clone, numpy, llvmlite, cupy, onnx and torch. Both sides get their inputs on the GPU
and leave their results there. They take turns, and each turn ends by waiting for the GPU.
"""

import argparse
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from time import perf_counter

if find_spec("tensorglass") is None:
    sys.path.append(str(Path(__file__).parents[1] / ".dev"))

import torch
from gpu_models import Encoder, resnet

import tensorglass as tg
from tensorglass.compiler.pytorch.gpu_tensors import as_argument
from tensorglass.runtime.cuda.discovery import find_card


class Product(torch.nn.Module):
    def forward(self, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        return a @ b


@dataclass(frozen=True)
class Case:
    title: str
    model: torch.nn.Module
    inputs: tuple[torch.Tensor, ...]
    peer: str
    goal: float  # the least that our speed should be, as a multiple of the peer's
    tolerance: float  # of the largest value
    calls: int  # that are queued in one turn. With one, a turn measures latency.


def cases(is_small: bool) -> Iterator[Case]:
    torch.manual_seed(0)
    size = 64 if is_small else 4096
    for name, goal, tolerance in (("float32", 0.8, 1e-4), ("float16", 0.6, 1e-2)):
        factors = tuple(torch.randn(size, size).to(getattr(torch, name)) for _ in range(2))
        yield Case(f"matmul {size}, {name}", Product(), factors, "cuBLAS", goal, tolerance, 10)
    # By default PyTorch lets cuDNN round to TF32, so its result is only so exact.
    network, side = (resnet((1,), 8), 16) if is_small else (resnet(), 224)
    image = torch.randn(1, 3, side, side)
    yield Case(
        "small ResNet" if is_small else "ResNet-50", network, (image,), "PyTorch", 1, 1e-2, 1
    )
    encoder, tokens = (Encoder(1, 32, 2, 100), 8) if is_small else (Encoder(), 128)
    ids = torch.randint(100, (1, tokens))
    title = "small encoder" if is_small else "MiniLM-sized encoder"
    yield Case(title, encoder, (ids,), "PyTorch", 1, 1e-3, 1)


def seconds_in_turns(
    contenders: list[Callable[[], object]], wait: Callable[[], None], calls: int, rounds: int
) -> list[float]:
    turns: list[list[float]] = [[] for _ in contenders]
    for _ in range(rounds):
        for call, own in zip(contenders, turns, strict=True):
            start = perf_counter()
            for _ in range(calls):
                call()
            wait()
            own.append((perf_counter() - start) / calls)
    return list(map(median, turns))


def run(case: Case, target: str, rounds: int) -> bool:
    """Print one line. Return whether the two results agree."""
    is_simulated = target == "gpusim"
    executable = tg.compile(tg.from_torch(case.model.eval(), case.inputs), target)
    ours = tg.VirtualMachine(executable, executable.devices)["main"]
    where, wait = ("cpu", lambda: None) if is_simulated else ("cuda", torch.cuda.synchronize)
    model, inputs = case.model.to(where), [each.to(where) for each in case.inputs]
    arrays = list(map(as_argument, inputs))
    error = 0.0
    for _ in range(3):  # interpreted, captured as a graph, and replayed
        expected, actual = model(*inputs).float(), torch.from_dlpack(ours(*arrays)).float()
        error = max(
            error, ((actual - expected).abs().max() / expected.abs().max()).nan_to_num(1).item()
        )
    agrees = error <= case.tolerance
    line = f"{case.title:<22} error {error:.1e}{'' if agrees else ' WRONG'}"
    if rounds:
        contenders = [lambda: ours(*arrays), lambda: model(*inputs)]
        own, peers = seconds_in_turns(contenders, wait, case.calls, rounds)
        if is_simulated:
            line += f"  {own * 1000:8.3f} ms simulated on the CPU, which says nothing about a GPU"
        else:
            verdict = "met" if peers / own >= case.goal else "MISSED"
            line += f"  {own * 1000:8.3f} ms, {case.peer} {peers * 1000:8.3f} ms"
            line += f"  {peers / own:.2f} times its speed; goal {case.goal}: {verdict}"
    print(line, flush=True)
    return agrees


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--once", action="store_true", help="check the results, and time nothing")
    parser.add_argument("--small", action="store_true", help="use tiny sizes")
    parser.add_argument("--simulate", action="store_true", help="use the simulator, and no GPU")
    options = parser.parse_args(arguments)
    target = "gpusim"
    if not options.simulate:
        try:
            card = find_card(tg.cuda(0))
        except tg.Error as error:
            parser.exit(1, f"{error}\n")
        if not torch.cuda.is_available():
            parser.exit(1, "This PyTorch has no CUDA.\n")
        print(f"{card}; PyTorch {torch.__version__}")
        target = card.target
    rounds = 0 if options.once else 1 if options.simulate else 50
    torch.set_float32_matmul_precision("highest")  # float32 on both sides, and no TF32
    with torch.no_grad():
        agreements = [run(case, target, rounds) for case in cases(options.small)]
    return 0 if all(agreements) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
