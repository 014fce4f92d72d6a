"""Compiles one random graph in each way, and compares it with the two references."""

import random
import traceback
from contextlib import contextmanager, suppress
from typing import NamedTuple

import numpy as np
from support.guard_pages import SIDES, CrashError, guarded, guarded_machine, in_child
from support.native import TARGETS
from support.onnx_models import session_of
from support.random_graphs.generator import random_graph

import tensorglass as tg
from tensorglass.compiler.ir.operator import Operator

_CPUS = [target.values[0] for target in TARGETS if not target.marks[0].args[0]]
_DEVICES = [tg.cpu(0), tg.cpu(1), tg.gpusim(0)]
BUILDS = ["level 0", "level 1", "level 2", "gpusim"]
_SEEDS_FOR_A_CHILD = 10


class Failure(NamedTuple):
    seed: int
    report: str


def failures_among(seeds, builds=BUILDS):
    """Check the graphs in child processes, which share the cost of starting but may crash."""
    for start in range(0, len(seeds), _SEEDS_FOR_A_CHILD):
        batch = seeds[start : start + _SEEDS_FOR_A_CHILD]
        try:
            yield from in_child(_failures, batch, builds)
        except CrashError as crash:
            if len(batch) == 1:
                yield Failure(batch[0], str(crash))
            else:
                yield from (each for seed in batch for each in failures_among([seed], builds))


def _failures(seeds, builds):
    failures = []
    for seed in seeds:
        try:
            check_graph(seed, builds)
        except Exception:
            failures.append(Failure(seed, traceback.format_exc()))
    return failures


def check_graph(seed, builds=BUILDS):
    """Raise if anything disagrees. A stray access kills the process."""
    graph, choices = random_graph(seed), random.Random(seed)
    session = session_of(graph.model)
    with _stage("import"):
        module = tg.from_onnx(graph.model)
        assert tg.structural_equal(tg.parse(str(module), module.constants), module)

    cases = []
    with _stage("interpreter"):
        for feed in graph.feeds:
            references = [session.run(None, feed), tg.interpret(module, **feed)]
            assert_agrees(references[1], references[0], graph.tolerances)
            cases.append((feed, references))
        if feed := _with_a_nan(graph, choices):
            cases.append((feed, [tg.interpret(module, **feed)]))

    for build in builds:
        with _stage(build):
            choices = random.Random(f"{seed} {build}")
            executable = _compile(module, build, _CPUS[seed % len(_CPUS)], choices)
            main = tg.VirtualMachine(executable, _DEVICES, threads=2)["main"]
            side = choices.choice(SIDES)
            guarded_main = guarded_machine(executable, side)["main"]
            # A call with the shapes of the last one is replayed, which is another path.
            runs = [(main, *cases[1])] * 2
            runs += [(guarded_main, _guarded(feed, side), wanted) for feed, wanted in cases]
            for function, feed, references in runs:
                results = function(**feed)
                for expected in references:
                    assert_agrees(results, expected, graph.tolerances)


def _guarded(feed, side):
    return {name: guarded(array, side) for name, array in feed.items()}


def _compile(module, build, target, choices):
    level = 2
    if build == "gpusim":
        is_split = choices.random() < 0.25
        module = _placed(module, ["gpusim:0"], choices) if is_split else module
        target = [target, "gpusim"] if is_split else "gpusim"
    else:
        level = int(build[-1])
        if choices.random() < 0.15:
            module = _placed(module, ["cpu:1", choices.choice(["cpu:0/A", "cpu:1/B"])], choices)
    unplanned = ["PlanMemory"] if choices.random() < 0.1 else []  # a guard page for each value
    config = {"verify_each": choices.random() < 0.05}
    with tg.PassContext(opt_level=level, disabled=unplanned, config=config):
        return tg.compile(module, target)


def _placed(module, places, choices):
    # Calls stay open: a function has one place for all its callers, so two could clash.
    def is_chosen(binding):
        return isinstance(binding.op, Operator) and choices.random() < 0.35

    for place in places:
        with suppress(ValueError):  # no operator was chosen
            module = tg.place(module, place, where=is_chosen)
    return module


def _with_a_nan(graph, choices):
    """The large feed with one NaN, which ONNX Runtime treats in no one way.

    A NaN could take another branch or change a size, and the tolerances know nothing of that.
    """
    if {"If", "Loop", "NonZero"} & {node.op_type for node in graph.model.graph.node}:
        return None
    feed = dict(graph.feeds[1])
    names = [name for name, array in feed.items() if array.dtype.kind == "f" and array.size]
    if not names:
        return None
    name = choices.choice(names)
    feed[name] = feed[name].copy()
    feed[name].flat[choices.randrange(feed[name].size)] = np.nan
    return feed


def assert_agrees(results, expected, tolerances):
    results, expected = (
        each if isinstance(each, tuple | list) else [each] for each in (results, expected)
    )
    for actual, wanted, tolerance in zip(results, expected, tolerances, strict=True):
        assert (actual.shape, actual.dtype) == (wanted.shape, wanted.dtype)
        if tolerance:
            np.testing.assert_allclose(actual, wanted, rtol=0, atol=tolerance)
        else:
            np.testing.assert_array_equal(actual, wanted)


@contextmanager
def _stage(name):
    try:
        yield
    except Exception as error:
        error.add_note(f"Stage: {name}.")
        raise
