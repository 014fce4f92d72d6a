"""Knobs, config spaces and templates, and the spaces of the built-in strategies."""

import os
from math import prod
from random import Random

import numpy as np
import pytest
from support.tuning import doubling, layers, matmul, naive_matmul, record_of

import tensorglass as tg
from tensorglass.compiler.tuning.space import ConfigSpace

CONFIGS = 40 if os.environ.get("TENSORGLASS_TEST_FULL") else 2


def splits(*arguments, **options):
    knobs = tg.tuning.Knobs()
    knobs.define_split("tile", *arguments, **options)
    return knobs.options["tile"]


@pytest.mark.parametrize(
    ("length", "parts", "policy", "count"),
    [(1024, 2, "factors", 11), (12, 3, "factors", 18), (12, 2, "power2", 4), (12, 2, "verbose", 7)],
)
def test_each_policy_covers_the_loop(length, parts, policy, count):
    found = splits(length, parts, policy)
    assert len(found) == count
    assert all(length <= prod(each) < length + prod(each[1:]) for each in found)


def test_splits_can_be_narrowed_or_listed():
    assert splits(12, max_factor=4, filter=lambda s: s[1] % 2 == 0) == ((6, 2), (3, 4))
    assert splits(12, 2, "candidate", candidate=[(-1, 5), [2, 6]]) == ((3, 5), (2, 6))


@pytest.mark.parametrize(
    ("define", "message"),
    [
        (lambda k: k.define_split("t", 0), "Cannot split"),
        (lambda k: k.define_split("t", 8, policy="best"), "no split policy"),
        (lambda k: k.define_split("t", 8, policy="candidate"), "go together"),
        (lambda k: k.define_split("t", 8, filter=lambda s: False), "no values"),
        (lambda k: k.define_knob("t", [object()]), "cannot be written"),
        (lambda k: k.define_knob("t", 4), "a list of values"),
    ],
)
def test_a_bad_knob_is_refused(define, message):
    with pytest.raises(tg.Error, match=message):
        define(tg.tuning.Knobs())


def test_indices_and_configs_map_to_each_other():
    task = matmul.task(1024, 1024, 8)
    assert len(task.space) == 121 and task.flops == 2 * 1024 * 1024 * 8
    assert task.workload == ("matmul", 1024, 1024, 8)
    assert task.space[12] == {"rows": (512, 2), "columns": (512, 2)}
    assert [task.space.index(config) for config in task.space] == list(range(121))
    vast = ConfigSpace({f"k{n}": tuple(range(10)) for n in range(30)})
    assert vast.index(vast[10**29 + 7]) == 10**29 + 7


def test_a_rejected_config_gives_every_reason():
    task = doubling.task("fine", "rejected")
    schedule, arguments = task.instantiate({"fault": "fine"})
    assert schedule.loops == ["fine", "inner"] and [each.name for each in arguments] == ["x", "y"]
    with pytest.raises(tg.tuning.InstantiationError, match=r"First reason\. Second reason\."):
        task.instantiate({"fault": "rejected"})


def test_an_illegal_step_is_a_rejection_even_in_the_first_config():
    @tg.tuning.template
    def threads(knobs):
        return naive_matmul(4, 4, 4).parallel(knobs.define_knob("loop", ["k", "i"]))

    task = threads.task()
    assert len(task.space) == 2 and task.flops == 128
    with pytest.raises(tg.tuning.InstantiationError, match="k cannot be parallel"):
        task.instantiate(task.space[0])


def test_a_host_is_folded_into_the_target_once():
    task = matmul.task(4, 4, 4, target="gpusim", host="cpu -arch=x86-64")
    assert task.targets.descriptions == ["gpusim", "cpu -arch=x86-64"]
    assert (
        matmul.task(4, 4, 4, target=task.targets, host="cpu -arch=x86-64").targets == task.targets
    )
    with pytest.raises(tg.Error, match="one host"):
        matmul.task(4, 4, 4, target=task.targets, host="cpu")


def test_equal_kernels_are_one_task_whatever_their_names():
    tasks = tg.tuning.extract_tasks(layers()[0])
    assert [task.weight for task in tasks] == [2, 1]
    renamed = tg.tuning.extract_tasks(layers(names=("p", "q", "r"))[0])
    assert [task.workload for task in renamed] == [task.workload for task in tasks]
    assert tg.tuning.extract_tasks(layers(rows=14)[0])[0].workload != tasks[0].workload


def test_symbolic_sizes_are_given_or_else_guessed_aloud():
    module = layers(rows="n")[0]
    assert tg.tuning.extract_tasks(module, sizes={"n": 10})[0].flops == 10 * 56 * (2 * 56 + 1)
    with pytest.warns(tg.tuning.TuningWarning, match="sizes={'n': 1}"):
        tg.tuning.extract_tasks(module)
    with pytest.raises(tg.Error, match="no size 'batch'"):
        tg.tuning.extract_tasks(module, sizes={"batch": 1})


KERNELS = {
    "matmul": ("x: f32[29, 192]", 'relu(matmul(x, const("w")))', (192, 72)),
    "vector": ("x: f32[1, 192]", 'matmul(x, const("w"))', (192, 72)),
    "symbolic": ("x: f32[n, 144]", 'matmul(x, const("w"))', (144, 40)),
    "attention": ("x: f32[2, 19, 24]", "softmax(matmul(x, transpose(x, axes=(0, 2, 1))))", (1,)),
    "conv": ("x: f32[1, 16, 9, 9]", 'conv(x, const("w"), strides=(2, 2))', (40, 16, 3, 3)),
    "depthwise": ("x: f32[1, 24, 9, 9]", 'conv(x, const("w"), groups=24)', (24, 1, 3, 3)),
    "columns": ("x: f32[300, 300]", "sum(x, axes=(0,))", (1,)),
}


@pytest.mark.parametrize("target", ["cpu", "gpusim"])
@pytest.mark.parametrize("name", KERNELS)
def test_config_zero_is_the_default_and_the_others_compute_the_same(name, target):
    parameter, result, shape = KERNELS[name]
    random = np.random.default_rng(0)
    weights = {"w": random.standard_normal(shape, np.float32)}
    module = tg.parse(f"@graph\ndef main({parameter}):\n    return {result}", weights)
    dims = [dim if isinstance(dim, int) else 11 for dim in module["main"].params[0].type.shape]
    x = random.standard_normal(dims, np.float32)
    expected = tg.interpret(module, x)
    tasks = tg.tuning.extract_tasks(module, target, {"n": 11} if name == "symbolic" else None)
    assert tasks and all(len(task.space) > 1 for task in tasks)

    defaults = [record_of(task, **task.space[0]) for task in tasks]
    assert str(tg.lower(module, target, records=defaults)) == str(tg.lower(module, target))

    choose, tried = Random(name), 0
    for _ in range(20 * CONFIGS):
        configs = [task.space[choose.randrange(len(task.space))] for task in tasks]
        try:
            for task, config in zip(tasks, configs, strict=True):
                task.instantiate(config)
            records = [record_of(t, **c) for t, c in zip(tasks, configs, strict=True)]
            executable = tg.compile(module, target, records=records)
        except tg.Error as error:
            assert "does not fit the registers" in error.cause or "the limit of" in error.cause
            continue
        actual = tg.VirtualMachine(executable, executable.devices, threads=2)["main"](x)
        np.testing.assert_allclose(
            actual, expected, atol=1e-4 * abs(expected).max(), err_msg=configs
        )
        if (tried := tried + 1) == (CONFIGS if target == "cpu" else CONFIGS // 2):
            return
    pytest.fail("Too few configs were accepted.")
