"""MiniLM with 8-bit weights, beside ONNX Runtime on the same file and our own f32 model."""

from functools import partial

import numpy as np
from real_models import fetch_minilm, minilm_inputs
from timing import peer_session, take_turns

import tensorglass as tg

ROUNDS, CALLS = 15, 5


def main() -> None:
    inputs = minilm_inputs()
    shapes = {name: array.shape for name, array in inputs.items()}
    files = [fetch_minilm("model_quantized"), fetch_minilm()]
    executables = [tg.compile(tg.from_onnx(path, shapes=shapes)) for path in files]
    print("| Threads | Quantised | f32 | ONNX Runtime, quantised | Time over ONNX Runtime's |")
    print("|---|---|---|---|---|")
    for threads in (1, 2):
        machines = [tg.VirtualMachine(each, tg.cpu(), threads=threads) for each in executables]
        ours = [partial(machine["main"], **inputs) for machine in machines]
        peer = partial(peer_session(files[0], threads).run, None, inputs)
        turns = take_turns([*ours, peer], ROUNDS, CALLS, threads)
        times = " | ".join(f"{each.typical * 1e3:.1f} ms" for each in turns)
        print(f"| {threads} | {times} | {turns[0].over(turns[2]):.2f} |")
    quantised, exact = (np.abs(run() - peer()[0]).mean() for run in ours)
    print(f"\nMean distance from ONNX Runtime's result: {quantised:.2g}; for f32, {exact:.2g}.")


if __name__ == "__main__":
    main()
