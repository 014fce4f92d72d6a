"""Run trials in a child process, so that a crash or a hang is a finding like any other.

A trial is a generator that takes a `Random` and a scratch folder. It makes a damaged input, reads
it and uses it, and yields the name of each stage that it completes. It may end with a `tg.Error`.
Anything else is a fault: another exception, the death of the process, or too much time.
"""

import faulthandler
import multiprocessing
import resource
import signal
import tempfile
import traceback
import warnings
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

import psutil

import tensorglass as tg

MEMORY_BYTES = 2 * 2**30
# The limit is on CPU time, which a busy machine does not stretch. A deadlock uses none, so there is
# also a far longer one on the clock.
CLOCK_TO_CPU = 20
_TIMERS = {signal.ITIMER_PROF: 1, signal.ITIMER_REAL: CLOCK_TO_CPU}
_OUT_OF_TIME = (signal.SIGPROF, signal.SIGALRM)


@dataclass
class Findings:
    counts: Counter = field(default_factory=Counter)  # of trials, stages and refusals
    faults: list = field(default_factory=list)  # each a seed, a kind and a description


def fuzz(trial, seeds, seconds=20):
    """`seconds` is the limit of each trial. After a crash, a new child takes the next seed."""
    findings, waiting = Findings(), list(seeds)[::-1]
    context = multiprocessing.get_context("fork")
    while waiting:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            receiver, sender = context.Pipe(duplex=False)
            child = context.Process(target=_work, args=(trial, waiting, seconds, folder, sender))
            child.start()
            sender.close()
            for stages, fault in _until_closed(receiver):
                seed = waiting.pop()
                findings.counts.update(["trials", *stages])
                findings.faults += [(seed, "exception", fault)] if fault else []
            child.join()
            if waiting:
                kind = "hang" if -child.exitcode in _OUT_OF_TIME else "crash"
                stack = (folder / "stack").read_text()[:1500]
                findings.counts["trials"] += 1
                findings.faults.append((waiting.pop(), kind, f"status {child.exitcode}\n{stack}"))
    return findings


def _until_closed(receiver):
    with receiver:
        while True:
            try:
                yield receiver.recv()
            except EOFError:
                return


def _work(trial, waiting, seconds, folder, sender):
    limit = psutil.Process().memory_info().vms + MEMORY_BYTES
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    warnings.simplefilter("ignore")
    with (folder / "stack").open("w") as stack:
        faulthandler.enable(stack, all_threads=False)
        for number in _OUT_OF_TIME:  # Their default action ends even a loop in native code.
            signal.signal(number, signal.SIG_DFL)
            faulthandler.register(number, stack, all_threads=False, chain=True)
        for seed in reversed(waiting):
            for timer, factor in _TIMERS.items():
                signal.setitimer(timer, seconds * factor)
            sender.send(_outcome(trial, seed, folder))


def _outcome(trial, seed, folder):
    stages = []
    try:
        for stage in trial(Random(seed), folder):
            stages.append(stage)
    except tg.Error as error:
        assert str(error)
        return [*stages, "refused"], ""
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        places = [f"{Path(each.filename).name}:{each.lineno}" for each in reversed(frames[-8:])]
        return stages, f"{type(error).__name__} at {' < '.join(places)}\n{ascii(str(error))[:300]}"
    return stages, ""
