"""The tuner's runner on the stand-in for CuPy, in this process, where that is installed."""

import sys

import pytest
from support.tuning import naive_matmul

import tensorglass as tg
from tensorglass.compiler.tuning import builder, measuring
from tensorglass.compiler.tuning.shipping import Parcel, packed_context


@tg.tuning.template
def product(knobs):
    return naive_matmul(8, 8, 8).bind("i", "block_x").bind("j", "thread_x")


@pytest.mark.parametrize(("scale", "verdict"), [(1, "NO_ERROR"), (2, "WRONG_ANSWER")])
def test_a_candidate_is_checked_on_the_gpu(stand_in, scale, verdict):
    task = product.task(target="cuda", reference=lambda a, b: scale * a @ b)
    built = builder._build(Parcel.of(task, task.targets, "It"), packed_context({}), {})
    runner = tg.tuning.Runner()
    assert runner.targets_for(task.targets) == task.targets
    job = runner._job(task, [built])
    assert measuring._prepare(job.problem, True) is None
    [result] = measuring._measure(job)
    assert result.error_no.name == verdict, result.message


def test_with_no_gpu_no_trial_is_spent(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(tg.Error, match="CUDA needs CuPy"):
        tg.tune(product.task(target="cuda"), log=None)
