"""Checks that a randomly scheduled kernel computes what the naive one does.

    PYTHONPATH=tests python -m support.schedule_trials FIRST STOP

tries those seeds, prints each that fails, and counts how often each step was accepted.
"""

import gc
import random
import sys
import traceback
from collections import Counter
from contextlib import redirect_stderr
from dataclasses import replace
from functools import lru_cache
from io import StringIO

import numpy as np
from support import nvptx_on_host
from support.guard_pages import SIDES, CrashError, guarded, guarded_machine, in_child
from support.random_kernels import random_kernel
from support.random_steps import Scheduler

import tensorglass as tg
from tensorglass.compiler.ir.accesses import map_placed
from tensorglass.compiler.ir.gpu import has_bound_loops
from tensorglass.compiler.ir.kernel_verifier import verify_kernel
from tensorglass.compiler.ir.loops import GPU_AXES, For, substitute_in
from tensorglass.compiler.passes.loops.verify_gpu_limits import GpuLimitError
from tensorglass.compiler.schedule import marking
from tensorglass.runtime.core.processor import why_host_cannot_run

SCHEDULES_FOR_A_KERNEL = 4
FULL_RUN = 20_400  # A few seeds get no step accepted.
BATCH = 100
DEFAULT_LEVEL = tg.PassContext().opt_level

_CPUS = [
    name
    for name in ("cpu", "cpu", "cpu -arch=x86-64-v3", "cpu -arch=x86-64")
    if why_host_cannot_run(tg.Target(name).processor) is None
]
_CAN_RUN_CUDA_CODE = not nvptx_on_host.needs_half_instructions.args[0]


@lru_cache(maxsize=1)
def naive_case(number):
    """A kernel, and for each choice of its sizes some inputs and the results."""
    source = random_kernel(number)
    [kernel], examples = tg.parse(source.text).kernels, []
    for sizes in source.sizes:
        inputs = source.random_inputs(sizes, number)
        examples.append((inputs, source.run_as_python(sizes, inputs)))
    require_equal("the naive kernel", tg.interpret(kernel, *examples[0][0]), examples[0][1])
    return kernel, examples


def require_equal(what, results, expected):
    results = results if isinstance(results, tuple) else (results,)
    for result, wanted in zip(results, expected, strict=True):
        is_same = (result.dtype, result.shape) == (wanted.dtype, wanted.shape)
        is_same = is_same and np.all((result == wanted) | ((result != result) & (wanted != wanted)))
        assert is_same, f"Wrong result from {what}:\n{result}\nin place of\n{wanted}"


def backwards(kernel):
    """Threads seldom lose a race in so short a loop. This order loses every one."""

    def reverse(stmt, place):
        if not isinstance(stmt, For) or stmt.kind not in ("parallel", *GPU_AXES):
            return stmt
        if marking.obstacle(stmt, place):
            return stmt  # A later step has spoilt the mark, and the compiler will drop it.
        body = substitute_in(stmt.body, {stmt.var: stmt.extent - 1 - stmt.var})
        return replace(stmt, body=body)

    return replace(kernel, body=map_placed(kernel.body, reverse))


def check_schedule(kernel, examples, target, rng, counts):
    verify_kernel(kernel)
    for inputs, expected in examples[::2]:  # The last sizes are tiny, and cost little.
        require_equal("the interpreter", tg.interpret(backwards(kernel), *inputs), expected)
    level = DEFAULT_LEVEL if target == "gpusim" else rng.choice([0, 1, *[DEFAULT_LEVEL] * 8])
    try:
        with tg.PassContext(opt_level=level):
            executable = tg.compile(kernel, target)
    except tg.DiagnosticError as error:
        if isinstance(error, GpuLimitError) or "a thread may touch what another" in error.cause:
            counts["beyond a GPU's limits"] += 1
            return
        raise
    side = rng.choice(["end", *SIDES])
    compiled = guarded_machine(executable, side)["main"]
    for arrays, results in examples:
        require_equal(target, compiled(*(guarded(each, side) for each in arrays)), results)
    counts[f"ran on {target}"] += 1
    if target == "gpusim":
        check_threads(kernel, *examples[0], rng.random(), counts)


def check_threads(kernel, inputs, expected, lot, counts):
    """These two checks are dear, so most schedules get neither."""
    if lot < 0.2:
        faults = tg.check_gpu(kernel, *inputs, blocks=2).faults
        assert not faults, f"The simulator found a fault: {faults[0]}"
        counts["watched for races"] += 1
    elif lot < 0.3 and _CAN_RUN_CUDA_CODE:
        require_equal("the code for CUDA", nvptx_on_host.compiled(kernel)(*inputs), expected)
        counts["ran as code for CUDA"] += 1


def trial(seed, counts):
    """Return None, or a description of the failure."""
    rng, scheduler = random.Random(f"schedule {seed}"), None
    try:
        kernel, examples = naive_case(seed // SCHEDULES_FOR_A_KERNEL)
        scheduler, is_for_gpu = Scheduler(kernel, rng), rng.random() < 0.3
        scheduler.for_gpu() if is_for_gpu else scheduler.for_cpu()
        steps = [step.primitive for step in scheduler.schedule.steps]
        counts.update(f"tried {step}" for step in scheduler.tried.elements())
        counts.update(f"accepted {step}" for step in steps)
        if steps:
            counts["schedules"] += 1
            is_bound = has_bound_loops(scheduler.kernel.body)
            target = "gpusim" if is_for_gpu or is_bound else rng.choice(_CPUS)
            check_schedule(scheduler.kernel, examples, target, rng, counts)
    except Exception:
        source = random_kernel(seed // SCHEDULES_FOR_A_KERNEL)
        state = f"{scheduler.schedule!r}\nLast tried: {scheduler.last_tried}" if scheduler else ""
        return f"Seed {seed}, {source.sizes}:\n{source.text}\n{state}\n{traceback.format_exc()}"
    return None


def _trials(seeds):
    counts = Counter()
    with redirect_stderr(StringIO()):  # The compiler warns of each mark that it drops.
        return [failure for seed in seeds if (failure := trial(seed, counts))], counts


def run_trials(seeds):
    """Return the failures and the counts. After a crash, each half of the seeds is run again."""
    try:
        return in_child(_trials, seeds, seconds=60 + 2 * len(seeds))
    except CrashError as crash:
        if len(seeds) == 1:
            return [f"Seed {seeds[0]}: {crash}"], Counter()
    middle = len(seeds) // 2
    (first, counts), (second, more) = run_trials(seeds[:middle]), run_trials(seeds[middle:])
    return first + second, counts + more


def main(first, stop):
    _trials(range(8))  # Each child would otherwise import the compiler anew.
    gc.freeze()
    total = Counter()
    for start in range(first, stop, BATCH):
        end = min(start + BATCH, stop)
        failures, counts = run_trials(range(start, end))
        total += counts + Counter(failures=len(failures))
        print(*failures, f"Up to {end}: {total['failures']} failed.", sep="\n", flush=True)
    for name, count in sorted(total.items()):
        print(f"{count:8} {name}")
    return bool(total["failures"])


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
