"""`tg.profile`, `tg.profiling`, and what the Profile view answers."""

import io
import json
import time

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot

import tensorglass as tg
from tensorglass.runtime.profiling import Profile, Row
from tensorglass.workbench.session.profiling.desk import desk_of
from tensorglass.workbench.views.profile import PAGES
from tensorglass.workbench.views.profile.plots import chart_of
from tensorglass.workbench.views.registry import find_view

matplotlib.use("agg")

RELU = "@graph\ndef main(x: f32[n, 8]):\n    return relu(x)"
IMAGES = tg.examples.stroke_images()
KINDS = ["kernels", "roofline", "losses", "timeline", "memory", "flame", "latency", "passes"]
PROGRAMS = {
    "no kernel": "@graph\ndef main(x: f32[4]):\n    return x",
    "empty": "@graph\ndef main(x: f32[0, 4]):\n    return exp(x)",
    "two devices": '@graph\ndef main(x: f32[n]):\n    return exp(on_device(-x, device="cpu:1"))',
    "recursion": """
        @graph
        def repeat(times: i64, x: f32[n]) -> f32[n]:
            if times == 0:
                return x
            return repeat(times - 1, tanh(x))

        @graph
        def main(x: f32[n]):
            return repeat(3, x)
    """,
}


@pytest.fixture(scope="module")
def profile():
    module = tg.examples.stroke_classifier()
    return tg.profile(module, IMAGES, threads=1, seconds=0, expected=tg.interpret(module, IMAGES))


def ask(profile, request, view="profile", **params):
    answer = find_view(view).ask(profile.session, request, params)
    return json.loads(json.dumps(answer, allow_nan=False))


def finish(profile):
    while desk_of(profile.session).is_running:
        time.sleep(0.02)
    assert not desk_of(profile.session).task.problem


def test_the_summary_keeps_the_parts_of_a_run_apart(profile):
    parts = ["Uninstrumented", "Kernels", "Copies", "VM overhead", "Warm-up", "Compilation"]
    assert list(profile.summary()) == [*parts, "Operations", "Hardware", "Outputs"]
    assert profile.outputs.is_close
    assert Profile.from_json(profile.to_json()) == profile
    wrong = tg.profile(
        profile.trace.executable, IMAGES, threads=1, seconds=0, expected=np.eye(6) + 1
    )
    assert str(wrong.outputs).startswith("differ")


def test_every_plot_is_a_figure_even_after_loading(profile):
    loaded = Profile.from_json(profile.to_json())
    for kind in KINDS:
        figure = loaded.plot(kind)
        figure.savefig(io.BytesIO(), format="svg")
        assert figure.axes[0].patches or figure.axes[0].collections
        pyplot.close(figure)
    assert "modelled" in loaded.roofline().axes[0].get_xlabel()
    pyplot.close("all")


def test_memory_over_time_has_each_tensor_from_its_kernel_to_its_last_reader():
    text = """
        @graph
        def main(x: f32[10, 100]):
            a = softmax(x, axis=-1)
            b = softmax(a, axis=-1)
            c = softmax(b, axis=-1)
            d = softmax(c, axis=-1)
            return b, softmax(d, axis=-1)
    """
    chart = chart_of(tg.profile(tg.parse(text), threads=1, seconds=0), "memory", None)
    assert [box.top for box in chart.boxes] == [4, 8, 8, 12, 12]
    assert chart.dots[0].subject.heading.startswith("3 tensors of 12.0 kB")


def test_a_long_run_is_aggregated_and_loses_no_time():
    rows = [
        Row(f"k{n}", "kernel", "cpu:0", 2, 0, 0, "", (), scope=(f"m{n // 900}",))
        for n in range(9000)
    ]
    long = Profile("main", tuple(rows), {})
    boxes = chart_of(long, "timeline", None).boxes
    assert len(boxes) <= 501
    assert sum(box.right - box.left for box in boxes) == pytest.approx(18)
    modules = chart_of(long, "flame", None).boxes
    assert [round(box.right - box.left, 6) for box in modules] == [18] + [1.8] * 10


@pytest.mark.parametrize("name", PROGRAMS)
def test_every_page_of_an_odd_program_answers(name):
    profile = tg.profile(tg.parse(PROGRAMS[name]), threads=1, seconds=0)
    ask(profile, "start", branch=0, task="values", threads=1)
    finish(profile)
    pages = {each: ask(profile, "page", branch=0, name=each) for each in PAGES}
    assert pages["overview"]["blocks"][1]["chart"]["title"] == "Roofline on 1 thread"
    calls = sum(row.kind == "kernel" for row in profile.rows)
    assert len(pages["values"]["blocks"][0]["table"]["rows"]) == calls
    for step in range(len(profile.trace.steps)):
        times = ask(profile, "margin", branch=0, step=step)
    assert bool(times) == bool(calls)
    if name == "two devices":
        lanes = pages["timeline"]["blocks"][0]["chart"]["names"]
        assert {"cpu:0 calls", "cpu:1 calls"} < set(lanes)
        assert profile.summary()["Copies"] != "none"


def test_the_overlays_count_each_call_once_at_every_step(profile):
    for step in range(len(profile.trace.steps)):
        graph = ask(profile, "measure", "graph", branch=0, step=step, metric="time")
        assert graph["amounts"][""] == pytest.approx(1000 * profile.kernels_us, abs=20)
        margin = ask(profile, "margin", branch=0, step=step)
        shares = [share for key, (_, share) in margin.items() if key.startswith("main/")]
        assert sum(shares) == pytest.approx(1, abs=0.002)


def test_a_new_branch_shows_the_old_profile_as_stale_until_it_is_measured(profile):
    branch = profile.session.add_branch(profile.trace.without("FuseOps"))
    assert ask(profile, "page", branch=branch, name="overview")["stale"] == "original"
    assert ask(profile, "margin", branch=branch, step=0) == {}
    ask(profile, "start", branch=branch, task="profile", threads=1)
    finish(profile)
    assert ask(profile, "page", branch=branch, name="overview")["stale"] is None
    ask(profile, "start", branch=branch, task="sweep", threads=1, varied="n")
    finish(profile)
    [block] = ask(profile, "page", branch=branch, name="sweep")["blocks"]
    assert [dot["x"] for dot in block["chart"]["dots"]] == [2, 3, 6, 12, 24]


def test_compare_and_sweep_from_python(profile):
    unfused = profile.trace.without("FuseOps")
    comparison = tg.profiling.compare(profile.trace, unfused, IMAGES, threads=1, seconds=0)
    assert comparison.outputs.is_close and comparison.whole.interval_us
    calls = [index for index, row in enumerate(comparison.after.rows) if row.kind == "kernel"]
    assert sorted(call for part in comparison.parts for call in part.after) == calls
    assert all(part.before and part.after for part in comparison.parts)
    by_size = tg.profiling.sweep(unfused, lambda n: IMAGES[:n], sizes=[4, 1], seconds=0)
    small, large = (sum(row.flops for row in each.rows) for each in by_size.profiles)
    assert large == 4 * small
    by_threads = tg.profiling.sweep(unfused, IMAGES, threads=[1, 2], seconds=0)
    assert [each.threads for each in by_threads.profiles] == [1, 2]
    assert len(by_threads.plot().axes[0].collections) == 2
    assert len(comparison.plot().axes[0].patches) == len(comparison.parts)
    pyplot.close("all")


def test_live_goes_on_until_it_is_stopped_or_another_starts():
    first = tg.profiling.live(tg.parse(RELU), np.ones((3, 8), "f"), threads=1)
    runs = first.profile.configuration["runs"]
    while first.profile.configuration["runs"] == runs:
        assert first.is_running
        time.sleep(0.05)
    second = tg.profiling.live(first.trace, threads=1)
    assert second.is_running and not first.is_running
    assert "f32[3, 8]" in second.profile.groups()[0].shapes
    second.stop()
    assert not second.is_running


def test_a_live_run_that_fails_says_why():
    module = tg.parse("@graph\ndef main(x: f32[4], i: i64[1]):\n    return gather(x, i)")
    live = tg.profiling.live(module, np.ones(4, "f"), np.array([9]), threads=1)
    with pytest.raises(tg.Error, match="Index 9 is out of range"):
        _ = live.profile


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda p: tg.profile("model.onnx"), "Cannot profile a str"),
        (lambda p: tg.profile(p.trace, IMAGES[0]), "rank"),
        (lambda p: tg.profile(p.trace, seconds=-1), "seconds must"),
        (lambda p: tg.profile(p.trace.executable, IMAGES, expected=IMAGES), "were expected"),
        (lambda p: p.plot("pie"), "Plots: kernels"),
        (lambda p: tg.profiling.compare(p, p.trace), "two of either"),
        (lambda p: tg.profiling.sweep(p.trace, IMAGES), "threads or sizes"),
        (lambda p: tg.profiling.sweep(p.trace, IMAGES, sizes=[1]), "a function"),
        (lambda p: tg.profiling.live(p.trace.executable), "need the compilation"),
    ],
)
def test_bad_input_is_refused(profile, call, message):
    with pytest.raises(tg.Error, match=message):
        call(profile)
