"""Timing several runtimes side by side."""

import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import onnxruntime

SETTLE_SECONDS = 0.2  # long enough for another runtime's spinning workers to fall asleep


def interleaved_medians(
    contenders: list[Callable[[], object]], rounds: int, calls: int, settle: float = SETTLE_SECONDS
) -> list[float]:
    """Take turns, so that a change in the machine's speed touches every contender alike."""
    samples: list[list[float]] = [[] for _ in contenders]
    for _ in range(rounds):
        for call, seconds in zip(contenders, samples, strict=True):
            time.sleep(settle)
            call()  # wakes the workers, and refills the caches
            for _ in range(calls):
                start = time.perf_counter()
                call()
                seconds.append(time.perf_counter() - start)
    return [median(seconds) for seconds in samples]


def peer_session(model: Path | bytes, threads: int) -> onnxruntime.InferenceSession:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
