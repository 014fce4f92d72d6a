"""From the profile to the Tuner view and back, in Chromium."""

import os
import re
import sys
from dataclasses import replace

import numpy as np
from playwright.sync_api import expect
from support.chromium import browser
from support.harness import Bench
from support.tuning import Describer, Surveyor, layers, wait_until, workers_under

import tensorglass as tg
from tensorglass.compiler.records.record import best_records
from tensorglass.compiler.tuning.builder import Built
from tensorglass.workbench.session.session import session_of
from tensorglass.workbench.session.tuning import search_of
from tensorglass.workbench.views.tuner.pages import search_chart


def press(where, name):
    where.get_by_role("button", name=name, exact=True).click()


def test_tune_stop_resume_and_apply(monkeypatch):
    race = tg.tuning.Runner.race

    def rigged(runner, task, candidates, rounds):
        """Who really wins depends on the machine, so here the default loses."""
        first, *others = race(runner, task, candidates[:2], 1)
        return [replace(first, costs=(2.0,) * rounds)] + [
            replace(others[0], costs=(1.0,) * rounds) for _ in candidates[1:]
        ]

    monkeypatch.setattr(tg.tuning.Runner, "race", rigged)
    monkeypatch.setattr("tensorglass.workbench.session.tuning._BATCH", 3)
    module, reference = layers(rows="n")
    x = np.random.default_rng(0).standard_normal((12, 56), np.float32)
    profile = tg.profile(module, x, seconds=0, threads=1)
    session, before = profile.session, workers_under(os.getpid())
    search = search_of(session, 0, "softmax_kernel")
    with Bench(browser(), session, ["profile", "tuner"]) as bench:
        view, patience = bench.view("tuner"), {"timeout": 120_000}
        bench.view("profile").get_by_label(re.compile("^softmax_kernel: ")).first.click()
        press(bench.view("profile"), "Tune this kernel")
        expect(view.get_by_label("Kernel")).to_have_value("softmax_kernel")
        expect(view.get_by_label(re.compile("^Trial 3: ")).first).to_be_visible(**patience)
        press(view, "Stop")
        expect(view.get_by_role("button", name="Resume")).to_be_visible()
        wait_until(lambda: workers_under(os.getpid()) == before)
        kept = search.trials
        assert search.verdict is None
        expect(view).to_contain_text("n = 12")

        view.get_by_label(re.compile("^Trial 1: ")).first.dispatch_event("click")
        expect(view.get_by_label("Schedule")).to_contain_text("def softmax_kernel(", **patience)
        expect(view.get_by_label("Assembly")).to_contain_text("ret")
        expect(view.get_by_label("Assembly")).not_to_contain_text(".cfi")

        view.get_by_label("Trials", exact=True).first.evaluate(
            "menu => menu.add(new Option('4'), 0)"
        )
        view.get_by_label("Trials", exact=True).first.select_option("4")
        press(view, "Resume")
        expect(view).to_contain_text("50.0% less time", **patience)
        configs = {tuple(trial.knobs.values()) for trial in search.trials}
        assert search.trials[: len(kept)] == kept and len(configs) == len(kept) + 4
        press(view, "Knobs")
        expect(view).to_contain_text("rows = 4")

        press(view, "Apply the winner")
        expect(bench.view("profile")).to_contain_text("1 kernel tuned", **patience)
        tuned = session.trace(session.state["branch"])
        assert tuned.edit.args[0][0]["knobs"] == search.verdict.knobs != search.task.space[0]
        actual = tg.VirtualMachine(tuned.executable)["main"](x)
        np.testing.assert_allclose(actual, reference(x), atol=1e-6)
        expect(view.get_by_role("button", name="Apply the winner")).to_be_hidden()
        assert not bench.errors


def test_without_xgboost_another_tuner_is_chosen(monkeypatch):
    monkeypatch.setitem(sys.modules, "xgboost", None)
    session = session_of(tg.trace(layers()[0]))
    with Bench(browser(), session, ["tuner"]) as bench:
        menu = bench.view("tuner").get_by_label("Tuner", exact=True)
        expect(menu).to_have_value("genetic")
        expect(menu).not_to_contain_text("XGBoost")


def test_the_best_trial_on_the_chart_is_the_one_that_its_log_applies():
    timings = [(3.0, 4.0, 5.0), (2.0, 2.0, 2.0), (1.0, 20.0, 3.0)]
    trials = [tg.tuning.Record("cpu", "", ("w",), {}, tg.tuning.Result(each)) for each in timings]
    dots = search_chart(trials).dots
    assert [(dot.y, dot.label) for dot in dots] == [(1, ""), (2, "best"), (0.5, "")]
    assert list(best_records(trials).values()) == [trials[1]]
    assert dots[2].subject.facts == ("8.00 s, quickest repeat 1.00 s",)


def test_the_default_is_trial_1_though_others_fail_before_it_runs(monkeypatch):
    class Refuser(Describer):
        def build(self, task, configs):
            refusal = tg.tuning.Result((), tg.tuning.ErrorNo.INSTANTIATION_ERROR, "No.")
            return [Built(b"", None, {}, 0) if x == task.space[0] else refusal for x in configs]

    monkeypatch.setattr("tensorglass.workbench.session.tuning.Builder", Refuser)
    monkeypatch.setattr("tensorglass.workbench.session.tuning.Runner", Surveyor)
    search = search_of(session_of(tg.trace(layers()[0])), 0, "softmax_kernel")
    search.start("random", 4)
    wait_until(lambda: not search.is_running)
    assert not search.background.problem
    assert [bool(each.result.error_no) for each in search.trials] == [False, True, True, True]
    assert search.trials[0].knobs == search.task.space[0]
