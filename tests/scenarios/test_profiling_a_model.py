"""From a model's profile to a kernel's tile, its tuning, a memory budget and a saved trace."""

import json
import re

import numpy as np
import pytest
from onnx.helper import make_node
from playwright.sync_api import expect
from support.chromium import browser
from support.harness import Bench
from support.onnx_models import make_model, run_onnx_runtime, value_info
from support.tuning import Describer

import tensorglass as tg
from tensorglass.workbench.views.profile.plots import chart_of


@pytest.fixture(scope="module")
def profile():
    """A residual block. Its sum overwrites the shortcut, which is live at the peak."""
    random = np.random.default_rng(0)
    shapes = {"w1": (16, 4, 1, 1), "b1": (16,), "w2": (8, 16, 3, 3), "w3": (16, 8, 1, 1)}
    weights = {name: random.standard_normal(shape, "f") / 4 for name, shape in shapes.items()}
    nodes = [
        make_node("Conv", ["x", "w1", "b1"], ["shortcut"], "stem"),
        make_node("Conv", ["shortcut", "w2"], ["narrow"], "squeeze", pads=[1] * 4),
        make_node("Conv", ["narrow", "w3"], ["wide"], "expand"),
        make_node("Add", ["wide", "shortcut"], ["joined"], "join"),
        make_node("GlobalMaxPool", ["joined"], ["y"], "pool"),
    ]
    model = make_model(nodes, [value_info("x", (1, 4, 8, 8))], constants=weights)
    x = random.standard_normal((1, 4, 8, 8), "f")
    expected = run_onnx_runtime(model, {"x": x})
    return tg.profile(tg.from_onnx(model), x, threads=1, seconds=0, expected=expected)


class Unbuilt(Describer):
    def describe(self, task, configs):
        return [{"is_default": float(each == task.space[0])} for each in configs]


class DefaultLoses(tg.tuning.Runner):
    """Who really wins depends on the machine."""

    def run(self, task, candidates):
        return enumerate(self.race(task, candidates, 1))

    def race(self, task, candidates, rounds):
        costs = (1 + each.features["is_default"] for each in candidates)
        return [tg.tuning.Result((cost,) * rounds) for cost in costs]


def press(where, name):
    where.get_by_role("button", name=name, exact=True).click()


def test_the_measured_peak_is_the_planned_one(profile):
    [pool] = profile.trace.memory["main"].pools
    assert any(each.replaces for each in pool.tensors)
    [peak] = chart_of(profile, "memory", None).dots
    assert peak.y == pytest.approx(pool.pressure / 1000)
    assert len(peak.subject.facts) == len(pool.live_at_peak) == 3


def test_profile_tile_tune_apply_cap_and_save(profile, monkeypatch):
    monkeypatch.setattr("tensorglass.workbench.session.tuning.Builder", Unbuilt)
    monkeypatch.setattr("tensorglass.workbench.session.tuning.Runner", DefaultLoses)
    monkeypatch.setattr("tensorglass.workbench.views.profile._SECONDS", 0)
    # The padding and the products of one convolution are two kernels with the same origin.
    pad, conv = (r.name for r in profile.rows if r.kind == "kernel" and r.origins == ("squeeze",))
    session = profile.session
    with Bench(browser(), session, width=1200) as bench:
        stem = bench.show("Source").locator("[data-origins]", has_text="stem")
        expect(stem).to_contain_text("conv, reshape, add f32[1, 16, 8, 8]")
        view, playground = bench.show("Profile"), bench.view("playground")
        expect(view).to_contain_text("Outputs agree")
        for kernel in (pad, conv):
            bench.show("Profile").get_by_label(re.compile(f"^{kernel}: ")).first.click()
            press(view, "Schedule")
            expect(playground.get_by_label("Kernel")).to_have_value(kernel)
        playground.get_by_role("slider").first.fill("1")
        expect(playground.locator(".tg-code")).to_contain_text("_inner in range(2)")

        bench.show("Profile").get_by_label(re.compile("^max")).first.click()
        tuner = bench.show("Tuner")
        expect(tuner.get_by_label("Kernel")).to_have_value(re.compile("^max"))
        tuner.get_by_label("Kernel").select_option(conv)
        expect(tuner).to_contain_text(re.compile(r"In the profile [\d.]+ .s a call, on 1 thread"))
        tuner.get_by_label("Tuner", exact=True).select_option("grid")
        tuner.get_by_label("Trials", exact=True).select_option("32")
        press(tuner, "Tune")
        expect(tuner).to_contain_text("50.0% less time")
        with bench.page.expect_download() as download:
            press(tuner, "SVG")
        assert "best so far" in download.value.path().read_text()
        press(tuner, "Apply the winner")
        expect(view).to_contain_text(re.compile("After 1 kernel tuned.*Outputs agree"))

        press(view, "Memory")
        expect(view).to_contain_text("Stale")
        view.locator("circle").click()
        memory = bench.view("memory")
        expect(memory.locator("tbody tr")).to_have_count(3)
        expect(memory.locator("tbody tr.tg-selected")).to_have_count(3)
        memory.get_by_label("Cap in bytes").fill("11000")
        memory.get_by_label("Cap in bytes").press("Enter")
        expect(memory).to_contain_text("Spilled to slow")
        press(memory, "Keep")
        expect(bench.page.locator(".tg-branches :checked").first).to_contain_text("capped")

        press(bench.show("Profile"), "Profile")
        expect(view).not_to_contain_text("Stale")
        expect(view).to_contain_text("Outputs agree")
        with bench.page.expect_download() as download:
            view.get_by_label("Save").select_option("trace")
        events = json.loads(download.value.path().read_text())["traceEvents"]
        assert {pad, conv} <= {each["name"] for each in events if each["ph"] == "X"}
        assert not bench.errors

    last = session.trace(session.state["branch"])
    assert "ApplyRecords" in last.step_names and last.executable.pools[0].size <= 11000
