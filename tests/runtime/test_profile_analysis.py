"""Sampling, losses, comparisons and exports. Times that decide a result are made up."""

import json
import threading
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from support.bytecode import layer_program, take_program

import tensorglass as tg
from tensorglass.runtime.core.stopping import Stopped, stop_request
from tensorglass.runtime.profiling import Profile, Row
from tensorglass.runtime.profiling.ceilings import Ceilings
from tensorglass.runtime.profiling.comparison import compare_profiles, median_interval
from tensorglass.runtime.profiling.description import scope_of
from tensorglass.runtime.profiling.sampler import MOST_RUNS

SAMPLES = Path(__file__).parents[1] / "samples"
X = np.ones(8, np.float32)


def test_a_sampler_keeps_only_its_latest_runs():
    sampler = tg.VirtualMachine(layer_program(X), threads=1).sampler("main", X)
    for _ in range(3 * MOST_RUNS):
        sampler.take()
    profile = sampler.profile()
    assert (profile.configuration["runs"], len(profile.latencies_us)) == (600, MOST_RUNS)
    kernels = [row for row in profile.rows if row.kind == "kernel"]
    assert [len(row.samples_us) for row in kernels] == [MOST_RUNS] * 3
    assert all(np.sum([row.samples_us for row in kernels], axis=0) <= profile.profiled_us)
    assert all(a.start_us + a.duration_us <= b.start_us + 1e-6 for a, b in pairwise(profile.rows))


def test_a_kernel_that_fails_while_it_is_timed_raises_its_own_error():
    indices = np.array([1, 2])
    sampler = tg.VirtualMachine(take_program()).sampler("main", np.ones(10, "f"), indices)
    sampler.take()
    indices[0] = 99
    with pytest.raises(IndexError, match="Index 99"):
        sampler.take()


def test_a_program_with_effects_runs_twice_and_may_change_its_way():
    calls = []
    tg.register_func("test.flip", lambda x: calls.append(1) or np.array(len(calls) % 3 == 0), True)
    text = """
        @graph
        def main(x: f32[8]):
            flip = call_external(x, name="test.flip", type=bool[()])
            return x if flip else exp(x)
    """
    vm = tg.VirtualMachine(tg.compile(tg.parse(text)))
    assert sum(row.kind == "kernel" for row in vm.profile("main", X).rows) == 1
    assert len(calls) == 2
    sampler = vm.sampler("main", X)
    for _ in range(7):
        sampler.take()
        profile = sampler.profile()
        assert {len(row.samples_us) for row in profile.rows} == {len(profile.profiled_us)}
    (request := threading.Event()).set()
    token = stop_request.set(request)
    with pytest.raises(Stopped):
        sampler.take()
    stop_request.reset(token)
    tg.remove_global_func("test.flip")


def test_losses_are_ranked_and_have_their_reasons():
    def row(name, us, flops, size, busy=1.0, vectors=1.0, device="cpu:0"):
        extra = {"executed_flops": flops, "vector_share": vectors, "busy_us": (us, us * busy)}
        return Row(name, "kernel", device, us, flops, size, "", (), **extra)

    # 1,000 operations or 10 bytes a microsecond.
    ceilings = Ceilings(2, 1e9, ((10**9, 1e7),))
    rows = (
        row("dense", 110, 100_000, 10),
        row("stream", 120, 100, 1000),
        row("lonely", 200, 100_000, 10, busy=0),
        row("scalar", 400, 100_000, 10, vectors=0.1),
        row("transpose", 150, 0, 1000),
        row("costly", 6, 1000, 10),
        row("remote", 14, 5, 5, device="npu:0"),
    )
    losses = Profile("main", rows, {}, ceilings=ceilings).losses()
    assert [(each.group.name, each.lost_us, each.reason) for each in losses] == [
        ("scalar", 300, "not vectorised"),
        ("lonely", 100, "idle threads"),
        ("transpose", 50, "a layout copy"),
        ("stream", 20, "memory bound"),
        ("dense", 10, "compute bound"),
        ("costly", 5, "under both roofs"),
    ]
    assert (losses[0].share, losses[0].efficiency) == (0.3, 0.25)
    assert "modelled" in losses.table()


def test_the_ceilings_are_measured_once_and_not_for_another_machine():
    found = tg.profiling.ceilings(1)
    assert found is tg.profiling.ceilings(1)
    assert 1e7 < found.flops < 1e13 and all(1e7 < rate < 1e13 for _, rate in found.bandwidths)
    with pytest.raises(tg.Error, match="no ceilings"):
        Profile("main", (), {"host": "another"}).losses()


def made_up(random, *calls):
    samples = [us * random.lognormal(0, 0.1, 40) for _, us, _ in calls]
    rows = tuple(
        Row(name, "kernel", "cpu:0", us, 0, 0, "", origins, samples_us=tuple(each))
        for (name, us, origins), each in zip(calls, samples, strict=True)
    )
    totals = tuple(np.sum(samples, axis=0))
    return Profile("main", rows, {}, totals, totals)


@pytest.mark.parametrize("is_interleaved", [True, False])
def test_a_comparison_aligns_by_origin_and_counts_fused_time_once(is_interleaved):
    random = np.random.default_rng(0)
    fused = made_up(random, ("conv_relu", 100, ("conv", "relu")), ("pool", 50, ("pool",)))
    apart = made_up(random, ("a", 100, ("conv",)), ("b", 80, ("relu",)), ("c", 50, ("pool",)))
    comparison = compare_profiles(fused, apart, is_interleaved)
    assert [(p.origins, p.before, p.after, p.verdict) for p in comparison.parts] == [
        (("conv", "relu"), (0,), (0, 1), "slower"),
        (("pool",), (1,), (2,), "no clear difference"),
    ]
    low, high = comparison.whole.interval_us
    assert low < 80 < high
    assert compare_profiles(apart, fused, is_interleaved).verdict == "faster"
    assert ("not interleaved" in comparison.table()) != is_interleaved


def test_noise_alone_makes_no_clear_difference():
    random, calls = np.random.default_rng(1), [(f"k{n}", 100, (f"n{n}",)) for n in range(30)]
    for _ in range(20):
        found = compare_profiles(made_up(random, *calls), made_up(random, *calls), True)
        assert {each.verdict for each in (found.whole, *found.parts)} == {"no clear difference"}


def test_intervals_are_those_of_the_sign_tests_tables():
    assert median_interval(np.arange(1, 21), 0.05) == (6, 15)
    assert median_interval(np.arange(1, 21), 0.01) == (4, 17)
    assert median_interval(np.arange(7), 0.01) is None


def test_a_kernel_lies_in_the_module_that_holds_most_of_its_origins():
    scopes = {"a": ("net", "one", "conv"), "b": ("net", "one", "relu"), "mask": ("net",)}
    assert scope_of(["a"], scopes) == scopes["a"]
    assert scope_of(["a", "b", "mask", "unknown"], scopes) == ("net", "one")
    assert scope_of(["unknown"], scopes) == ()


@pytest.mark.parametrize(
    "change",
    [
        {"latencies_us": [float("nan")]},
        {"passes": [["only a name"]]},
        {"tensors": [{"bytes": 4}]},
        {"ceilings": {"threads": 1, "flops": 0, "bandwidths": []}},
        {"configuration": None},
    ],
    ids=lambda change: next(iter(change)),
)
def test_damaged_fields_are_refused(change):
    data = json.loads((SAMPLES / "profile_v1.json").read_text())
    with pytest.raises(tg.Error, match="profile"):
        Profile.from_json(json.dumps(data | change))
