"""DistilGPT-2 generating text with a key-value cache, beside ONNX Runtime on the same file."""

from functools import partial

import numpy as np
from cached_gpt2 import distilgpt2, first_inputs, generate, generate_by_pytorch
from timing import peer_session, take_turns

import tensorglass as tg

ROUNDS = 5
CASES = [(8, 32), (64, 64), (512, 32)]  # the tokens of the prompt, and the new ones


def main() -> None:
    model, path = distilgpt2()
    executable = tg.compile(tg.from_onnx(path))
    print("Tokens a second, with the prompt's time included.\n")
    print("| Prompt | New | Threads | Tensorglass | ONNX Runtime | Ratio of times | As PyTorch |")
    print("|---|---|---|---|---|---|---|")
    for threads in (1, 2):
        run = tg.VirtualMachine(executable, tg.cpu(), threads=threads)["main"]
        steps = [
            lambda inputs, run=run: run(**inputs),
            partial(peer_session(path, threads).run, None),
        ]
        for length, count in CASES:
            prompt = np.random.default_rng(0).integers(1000, 30000, length).tolist()
            inputs = first_inputs(model.config, prompt)
            contenders = [partial(generate, step, inputs, count) for step in steps]
            is_same = contenders[0]() == generate_by_pytorch(model, prompt, count)
            ours, peer = take_turns(contenders, ROUNDS, 1, threads)
            rates = " | ".join(f"{count / each.typical:.1f}" for each in (ours, peer))
            verdict = "yes" if is_same else "NO"
            print(
                f"| {length} | {count} | {threads} | {rates} | {ours.over(peer):.2f} | {verdict} |"
            )


if __name__ == "__main__":
    main()
