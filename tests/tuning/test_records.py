"""Logs, and the builds that use them."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support.tuning import layers, matmul, record_of

import tensorglass as tg
from tensorglass.workbench.session.edits import describe_edit, entries_of
from tensorglass.workbench.session.script import to_python

SAMPLE = Path(__file__).parents[1] / "samples" / "tuning_v1.jsonl"
ErrorNo, Result, TuningWarning = tg.tuning.ErrorNo, tg.tuning.Result, tg.tuning.TuningWarning
load, log_to = tg.tuning.load_records, tg.tuning.log_to_file


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("}}", "", "not whole JSON"),
        ('"version":1', '"version":"one"', "its version is 'one'"),
        ('"knobs"', '"dials"', "lacks knobs"),
        ("1e-05", "NaN", r"result.costs\[0\] is nan"),
        ("524288", "9" * 400, "flops .* within 64 bits"),
        ("524288", "-1", "flops is -1"),
        ("[16,4]", f"[{10**400}]", "within 64 bits"),
        ("1e-05", "-1", "a time is -1"),
        ('"error_no":0', '"error_no":99', "99"),
    ],
)
def test_a_bad_line_is_skipped_with_a_warning(tmp_path, old, new, message):
    first, *others = SAMPLE.read_text().splitlines()
    (tmp_path / "log").write_text("\n".join([first.replace(old, new), *others]))
    with pytest.warns(TuningWarning, match=f"line 1, is skipped.*{message}"):
        assert load(tmp_path / "log") == load(SAMPLE)[1:]


def test_a_torn_last_line_costs_only_itself(tmp_path):
    (tmp_path / "log").write_text(SAMPLE.read_text()[:-30])
    log_to(tmp_path / "log")(load(SAMPLE))
    with pytest.warns(TuningWarning, match="line 3"):
        assert load(tmp_path / "log") == load(SAMPLE)[:2] + load(SAMPLE)


def test_two_runs_append_to_one_log(tmp_path):
    batch = load(SAMPLE) * 50  # more than a file's buffer holds
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(log_to(tmp_path / "log"), [batch] * 12))
    assert load(tmp_path / "log") == batch * 12


def test_a_missing_log_and_a_file_of_another_kind_are_errors(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"gone\.jsonl"):
        tg.compile(layers()[0], records=tmp_path / "gone.jsonl")
    with pytest.raises(tg.Error, match="folder exists"):
        log_to(tmp_path / "no" / "log")
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(tg.Error, match="Cannot add tuning records"):
        tg.tuning.pick_best(SAMPLE, tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == "mine"


def test_other_json_is_neither_read_as_a_log_nor_added_to(tmp_path):
    (path := tmp_path / "notebook.ipynb").write_text('{\n "cells": []\n}\n')
    with pytest.raises(tg.Error, match="is not a tuning log"):
        load(path)
    with pytest.raises(tg.Error, match="Cannot add tuning records"):
        log_to(path)
    assert path.read_text() == '{\n "cells": []\n}\n'


def test_pick_best_deletes_no_record_of_a_later_version(tmp_path):
    text = SAMPLE.read_text().replace('"version":1', '"version":2', 1)
    (tmp_path / "log").write_text(text)
    with pytest.raises(tg.Error, match=r"(?s)version 2.*line 1"):
        tg.tuning.pick_best(SAMPLE, tmp_path / "log")
    assert (tmp_path / "log").read_text() == text


def test_pick_best_merges_and_trusts_a_verdict_over_a_lucky_trial(tmp_path):
    task, other = matmul.task(8, 8, 8), matmul.task(4, 4, 4)
    slow, fast, kept = record_of(task, 2.0), record_of(task, 1.0), record_of(other)
    wrong = replace(fast, result=Result((0.1,), ErrorNo.WRONG_ANSWER))
    elsewhere = replace(slow, processor="another")
    log_to(tmp_path / "best")([kept, slow])
    tg.tuning.pick_best([wrong, fast, elsewhere], tmp_path / "best")
    assert load(tmp_path / "best") == [kept, fast, elsewhere]
    verdict = replace(record_of(task, 3.0), default_cost=3.0)
    assert verdict in tg.tuning.pick_best([verdict], tmp_path / "best")


def test_an_inner_block_wins_and_a_template_warns_when_it_falls_back():
    def factors(*sizes):
        return [step.args[1] for step in matmul(*sizes).steps]

    task, other = matmul.task(8, 8, 8), matmul.task(4, 4, 4)
    outer = [record_of(task, 1e-9, rows=(4, 2)), record_of(other, rows=(1, 4))]
    with tg.tuning.apply_history_best(outer):
        with tg.tuning.apply_history_best([record_of(task, columns=(2, 4))]):
            assert (factors(8, 8, 8), factors(4, 4, 4)) == ([1, 4], [4, 1])
        assert factors(8, 8, 8) == [2, 1]
        with pytest.warns(TuningWarning, match="no tuning record of matmul"):
            assert factors(2, 2, 2) == [1, 1]
    assert factors(8, 8, 8) == [1, 1]


@pytest.fixture(scope="module")
def tuned():
    """The model, its reference, and records whose tile needs the weights packed again."""
    module, reference = layers()
    product, softmax = tg.tuning.extract_tasks(module)
    return module, reference, [record_of(product, vectors=1, rows=5), record_of(softmax, rows=2)]


def test_records_change_the_code_and_not_the_result_even_with_a_warm_cache(tuned):
    module, reference, records = tuned
    x = np.random.default_rng(1).standard_normal((13, 56), np.float32)
    usual = tg.compile(module)
    with tg.tuning.apply_history_best(records):
        built = [tg.compile(module), tg.compile(module), tg.trace(module).executable]
    assert {each.source() for each in built} == {built[0].source()} != {usual.source()}
    assert tg.compile(module).source() == usual.source()
    for executable in built:
        assert executable.constants[0].shape[-1] == tg.Target().lanes("f32")
        np.testing.assert_allclose(
            tg.VirtualMachine(executable)["main"](x), reference(x), atol=1e-6
        )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"knobs": {"rows": 99}}, "stale. The knob rows cannot be 99"),
        ({"knobs": {"colour": 1}}, "stale. There is no knob colour"),
        ({"processor": "another"}, "no tuning record"),
    ],
)
def test_a_stale_or_missing_record_gives_the_default_and_one_warning(tuned, change, message):
    module, _, (product, softmax) = tuned
    with pytest.warns(TuningWarning, match=message) as caught:
        lowered = tg.lower(module, records=[replace(product, **change), replace(softmax, knobs={})])
    assert len(caught) == 1 and str(lowered) == str(tg.lower(module))


def test_a_branch_applies_records_and_both_ways_copy_as_python(tuned, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # where the script's weights are saved
    module, _, records = tuned
    root = tg.trace(module, records=records)
    branch = tg.trace(module).applying(records[:1]).applying(records[1:])
    assert describe_edit(branch) == "1 kernel tuned" and branch.reused_steps
    assert [entry.pass_ for entry in entries_of(branch)][:-1] == [p for p, _ in branch.plan][:-1]
    for trace in (root, branch):
        assert trace.first_wrong_step(np.ones((13, 56), np.float32)) is None
        exec(to_python(trace), made := {})
        assert str(made["trace"].steps[-1].after) == str(root.steps[-1].after)


def test_a_log_applies_in_a_fresh_process(tuned, tmp_path):
    module, _, records = tuned
    log_to(tmp_path / "log")(records)
    (tmp_path / "model.tgir").write_text(str(module))
    np.savez(tmp_path / "weights.npz", **module.constants)
    flags = ["--weights", "weights.npz", "--records", "log", "--print", "lowered"]
    command = [sys.executable, "-m", "tensorglass", "compile", "model.tgir", *flags]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == (str(tg.lower(module, records=records)), "")
    assert all(json.loads(line)["version"] == 1 for line in (tmp_path / "log").open())
