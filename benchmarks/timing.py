"""Timing several runtimes side by side."""

import time
import timeit
from collections.abc import Callable
from dataclasses import dataclass
from operator import truediv
from pathlib import Path
from statistics import median

import onnxruntime

SETTLE_SECONDS = 0.2  # long enough for another runtime's spinning workers to fall asleep


@dataclass(frozen=True)
class Turns:
    """The seconds that one call took, in each round."""

    seconds: list[float]

    @property
    def typical(self) -> float:
        return median(self.seconds)

    def over(self, peer: "Turns") -> float:
        """The typical ratio. Turns of one round are close in time, so they meet the same noise."""
        return median(map(truediv, self.seconds, peer.seconds))


def take_turns(
    contenders: list[Callable[[], object]], rounds: int, calls: int, threads: int
) -> list[Turns]:
    turns = [Turns([]) for _ in contenders]
    for _ in range(rounds):
        for call, own in zip(contenders, turns, strict=True):
            time.sleep(SETTLE_SECONDS if threads > 1 else 0)  # one thread has no workers
            call()  # wakes the workers, and refills the caches
            own.seconds.append(median(timeit.repeat(call, number=1, repeat=calls)))
    return turns


def peer_session(model: Path | bytes, threads: int) -> onnxruntime.InferenceSession:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
