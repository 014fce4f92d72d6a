"""The Profile view in Chromium."""

import csv
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect
from support.chromium import browser, new_page
from support.harness import Bench
from support.lab import run_cell, start_cell

import tensorglass as tg
from tensorglass.runtime.profiling import Profile
from tensorglass.workbench.cli import main


@pytest.fixture(scope="module")
def profile():
    found = tg.profile(tg.examples.stroke_classifier(), tg.examples.stroke_images(), seconds=0)
    found.session.update(step=len(found.trace.steps) - 1)
    return found


def press(where, name):
    where.get_by_role("button", name=name, exact=True).click()


def test_a_bar_leads_to_its_dot_its_loops_and_its_time_in_the_other_views(profile):
    slowest = next(group for group in profile.groups() if group.executed_flops)
    with Bench(browser(), profile.session, ["profile", "diff", "graph"]) as bench:
        view, page = bench.view("profile"), bench.page
        view.get_by_label(re.compile(f"^{slowest.name}: ")).first.click()
        expect(view.locator(".tg-selected circle")).to_have_count(1)
        spans = map(profile.session.origins.span, profile.session.state["selection"]["origins"])
        assert {span.label for span in spans} == set(slowest.origins)
        press(view, "Loops and assembly")
        expect(bench.view("loops").get_by_label("Kernel")).to_have_value(slowest.name)

        page.get_by_role("tab", name="IR", exact=True).click()
        bench.update(function="main")
        timed = bench.view("diff").locator('.tg-after[data-time$="s"]')
        expect(timed).to_have_count(sum(row.kind == "kernel" for row in profile.rows))
        page.get_by_role("tab", name="Graph").click()
        bench.view("graph").get_by_label("Metric").select_option("time")
        expect(bench.view("graph").locator(".tg-amount").first).to_contain_text("s")

        page.get_by_role("tab", name="Profile").click()
        press(view, "Table")
        press(view, "Kernel")
        names = view.locator("tbody td:first-child").all_inner_texts()
        assert set(names) == {row.name for row in profile.rows if row.kind == "kernel"}
        press(view, "Time")
        expect(view.locator("tbody td").first).to_have_text(profile.groups()[0].name)
        view.locator("tbody tr").first.evaluate("row => { row.tabIndex = -1; row.focus(); }")
        page.keyboard.press("ArrowDown")
        page.keyboard.press("Enter")
        expect(view.locator(".tg-sheet-details b")).to_have_text(profile.groups()[1].name)
        with page.expect_download() as download:
            view.get_by_label("Save").select_option("csv")
        saved = csv.DictReader(Path(download.value.path()).read_text().splitlines())
        assert [row["name"] for row in saved] == [row.name for row in profile.rows]
        press(view, "Memory")
        with page.expect_download() as download:
            view.get_by_label("Save").select_option("svg")
        assert "peak" in "".join(ElementTree.parse(download.value.path()).getroot().itertext())
        view.locator("circle").click()
        expect(view.locator(".tg-sheet-details")).to_contain_text("live during")
        assert not bench.errors


def test_measure_compares_a_branch_with_its_parent(profile):
    profile.session.update(branch=profile.session.add_branch(profile.trace.without("FuseOps")))
    with Bench(browser(), profile.session, "whatif") as bench:
        bench.view("whatif").get_by_text("Compare", exact=True).click()
        press(bench.view("whatif"), "Measure")
        summary = bench.view("profile").locator(".tg-sheet-summary")
        expect(summary).to_contain_text(re.compile("Before original.*FuseOps.*Outputs agree"))
        press(bench.view("profile"), "Overview")
        expect(bench.view("profile")).to_contain_text("Stale")
        assert not bench.errors


def test_the_report_shows_the_same_profile_with_no_kernel(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = "=<b>a,b.tgir"
    Path(name).write_text("@graph\ndef main(x: f32[64, 64]):\n    return matmul(exp(x), x)")
    assert not main(["profile", name, "--html", "p.html", "--json", "p.json", "--seconds", "0"])
    profile = Profile.from_json(Path("p.json").read_text())
    with new_page() as page:
        page.goto((tmp_path / "p.html").as_uri())
        view = page.locator('.tg-pane[data-view="profile"]')
        expect(view).to_contain_text(profile.summary()["Uninstrumented"])
        view.locator(".tg-mark").first.click()
        expect(view.locator(".tg-sheet-details")).to_contain_text(name)
        press(view, "Timeline")
        expect(view.locator("svg")).to_contain_text("cpu:0 calls")
        expect(view.get_by_role("button", name="Live")).to_be_hidden()


def test_live_plots_update_and_stop_answers_while_a_cell_runs(lab):
    cells = [
        "import tensorglass as tg\nlive = tg.profiling.live(tg.examples.stroke_classifier())\nlive",
        "import time\nwhile live.is_running:\n    time.sleep(0.05)\nprint('stopped')",
    ]
    lab.write_notebook("live.ipynb", cells)
    with lab.page("live.ipynb") as page:
        view = run_cell(page, 0).locator('.tg-pane[data-view="profile"]')
        expect(view.locator(".tg-mark").first).to_be_visible()
        output = start_cell(page, 1)
        status = view.get_by_role("status")
        expect(status).to_contain_text("Live: run")
        expect(status).not_to_have_text(status.inner_text())
        press(view, "Stop")
        expect(output).to_contain_text("stopped")
        expect(view.get_by_role("button", name="Live")).to_be_visible()
