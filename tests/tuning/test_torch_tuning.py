"""The tuning options of `compile_torch` and of the backend."""

import pytest
import torch

import tensorglass as tg
from tensorglass.compiler.pytorch import tuning
from tensorglass.compiler.pytorch.backend import compile_graph


@pytest.fixture(autouse=True)
def shared_workers(monkeypatch, workers):
    def tune(*arguments, threads, **options):
        assert threads == torch.get_num_threads()
        return tg.tune(*arguments, **options, **workers)

    monkeypatch.setattr(tuning, "tune", tune)


def trials_in(log):
    return [record for record in tg.tuning.load_records(log) if not record.is_verdict]


def test_a_log_is_extended_and_is_applied_even_with_no_trials(tmp_path):
    model, x, log = torch.nn.Linear(32, 48).eval(), torch.randn(8, 32), tmp_path / "log"
    options = {"tuning_log_file": log, "debug": True}
    assert "ApplyRecords" not in tg.compile_torch(model, x, **options).traces[0].step_names
    fast = tg.compile_torch(model, x, tuning_n_trials=2, tuner="grid", **options)
    torch.testing.assert_close(fast(x), model(x).detach())
    [trace] = tg.compile_torch(model, x, **options).traces
    [remark] = trace.steps[trace.step_names.index("ApplyRecords")].remarks[-1:]
    assert "tuned knobs" in remark.message and len(trials_in(log)) == 2


def test_the_backend_tunes_at_the_sizes_of_the_first_call(tmp_path):
    torch._dynamo.reset()
    model, x, log = torch.nn.Linear(32, 48, bias=False).eval(), torch.randn(7, 32), tmp_path / "log"
    options = {"tuning_n_trials": 2, "tuner": "grid", "tuning_log_file": log}
    fast = torch.compile(model, backend=compile_graph, options=options, dynamic=True)
    with torch.no_grad():
        torch.testing.assert_close(fast(x), model(x))
    assert [record.flops for record in trials_in(log)] == [2 * 7 * 32 * 48] * 2
