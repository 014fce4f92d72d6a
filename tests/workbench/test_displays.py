"""Rich displays, as IPython formats them."""

from html.parser import HTMLParser

import numpy as np
import pytest
from IPython.core.formatters import DisplayFormatter

import tensorglass as tg

MARKUP = "<img src=x onerror=alert(1)>"
TEXT = f"""
@graph(input_names=("{MARKUP}",))
def main(x: f32[n, 8]):
    return row_sums(relu(x @ const("{MARKUP}")))

@kernel
def row_sums(x: f32[n, 4], y: Out[f32[n]]):
    for i in range(n):
        y[i] = 0.0
        for k in range(4):
            y[i] += x[i, k]
"""
MODULE = tg.parse(TEXT, {MARKUP: np.ones((8, 4), np.float32)})


class Page(HTMLParser):
    def __init__(self, shown):
        super().__init__()
        self.bundle, _ = DisplayFormatter().format(shown)
        self.tags, self.text = set(), ""
        self.feed(self.bundle["text/html"])

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


@tg.passes.module_pass
def Broken(module):
    raise RuntimeError(MARKUP + "x" * 1_000_000)


@pytest.fixture(scope="module")
def trace():
    return tg.trace(MODULE)


def assert_shows(shown, *phrases):
    page = Page(shown)
    for phrase in phrases:
        assert phrase in page.text
        assert phrase in page.bundle["text/plain"]
    assert page.tags.isdisjoint({"img", "script", "style"})
    assert len(page.bundle["text/html"]) < 200_000
    assert len(page.bundle["text/plain"]) < 30_000


def test_a_module_and_its_functions():
    assert_shows(MODULE, "1 graph function, 3 calls, 1 kernel, 1 constant of 128 bytes", MARKUP)
    assert_shows(MODULE["main"], "Graph function main", "return row_sums")
    assert_shows(MODULE["row_sums"], "Kernel row_sums", "4 statements", "for k in range(4):")
    assert_shows(tg.IRModule(), "empty")


def test_the_plain_text_of_a_small_module_reads_back():
    plain = Page(MODULE).bundle["text/plain"]
    assert tg.structural_equal(tg.parse(plain, MODULE.constants), MODULE)


def test_a_schedule():
    schedule = tg.Schedule(MODULE["row_sums"]).split("i", 8).parallel("i_outer")
    assert_shows(schedule, "2 steps", ".parallel('i_outer')", "for i_outer in parallel(")


def test_a_trace_and_its_failure(trace):
    assert_shows(trace, *(step.name for step in trace.steps))
    assert_shows(trace.inserting(Broken, after="FuseOps"), "Broken failed", MARKUP)


def test_an_executable(trace):
    kernels = [kernel.name for kernel in trace.executable.kernels]
    assert_shows(trace.executable, f"main({MARKUP}: f32[n, 8])", "vm.alloc_tensor", *kernels)


def test_a_large_program_has_a_small_display():
    calls = "    x = relu(x)\n" * 3000
    long = tg.parse(f"@graph\ndef main(x: f32[4]):\n{calls}    return x")
    assert_shows(long, "3,000 calls", "and more")
    name = "x" * 500_000
    assert_shows(tg.parse(f"@graph\ndef {name}({name}: f32[4]):\n    return {name}")[name], "xxx")
