import html
import re

import numpy as np
import pytest

import tensorglass as tg
from tensorglass.compiler.diagnostics.report import Remark, Rewrite
from tensorglass.compiler.diagnostics.span import Span
from tensorglass.workbench.session.stages import Listing, Stage
from tensorglass.workbench.views.fragments import Fragment
from tensorglass.workbench.views.highlight import Word, split_words
from tensorglass.workbench.views.listings import PAGE_SIZE, listings_view
from tensorglass.workbench.views.pipeline import page_of, static_html

MARKUP = '<img src="x"> & <b>bold</b>'


def changed(before, after, name="main"):
    return Listing(name, "changed", "ir", lambda: "\n".join(before), lambda: "\n".join(after))


def code_of(fragment):
    cells = re.findall(r"<code[^>]*>(.*?)</code>", fragment.html)
    return [html.unescape(re.sub(r"<[^>]*>", "", cell)) for cell in cells]


def opened(fragment):
    """The fragment as it stands once every fold has been pressed."""

    def press(button):
        return opened(fragment.folds[html.unescape(button[1])]()).html

    return Fragment(re.sub(r'<button[^>]*data-fold="([^"]*)">.*?</button>', press, fragment.html))


def test_a_change_is_marked_by_signs_and_by_words():
    view = listings_view([changed(["c = add(a, b)"], ["c = add(a, a)"])]).html
    assert re.findall(r"<(del|ins)>(.*?)</", view) == [("del", "b"), ("ins", "a")]
    assert "<i>\N{MINUS SIGN}</i>" in view and "<i>+</i>" in view


def test_long_unchanged_runs_fold_and_open():
    before = [f"v{i} = exp(x)" for i in range(100)]
    after = [*before[:50], "v50 = log(x)", *before[51:]]
    view = listings_view([changed(before, after)])
    assert code_of(view)[1::2] == after[47:54]
    assert re.findall(r">(\d+) unchanged lines<", view.html) == ["47", "46"]
    assert code_of(opened(view))[0::2] == before
    assert code_of(opened(view))[1::2] == after


def test_a_huge_diff_comes_in_small_pages_that_lose_nothing():
    before = [f"v{i} = exp(x)" for i in range(10_000)]
    after = [f"v{i} = log(x)" for i in range(10_000)]
    view = listings_view([changed(before, after)])
    assert len(view.html) < 2 * PAGE_SIZE
    assert code_of(opened(view))[1::2] == after


def test_functions_beyond_the_page_are_not_printed():
    printed = set()

    def listing(index):
        def text():
            printed.add(index)
            return "y = exp(x)\n" * 100

        return Listing(f"f{index}", "added", "ir", after=text)

    view = listings_view([listing(index) for index in range(50)])
    assert 0 < len(printed) < 10
    assert len(code_of(opened(view))) == 5000


@pytest.mark.parametrize(
    ("language", "line", "word"),
    [
        ("ir", 'y: f32[n, 8] = add(x, const("a b"))', Word("add", "tg-call")),
        ("ir", "y: f32[n, 8] = 'unclosed", Word("f32", "tg-type")),
        ("llvm", "%sum = fadd <8 x float> %a, %b ; why", Word("fadd", "tg-keyword")),
        ("asm", "vaddps 64(%rax), %ymm0, %ymm1", Word("vaddps", "tg-call")),
    ],
)
def test_highlighting_keeps_the_text(language, line, word):
    words = split_words(line, language)
    assert word in words
    assert "".join(each.text for each in words) == line


def test_markup_in_any_name_stays_text():
    origins = (Span("model.onnx", node=MARKUP),)
    stage = Stage(
        MARKUP,
        "ir",
        lambda: [changed([f"y = const('{MARKUP}')"], [MARKUP], name=MARKUP)],
        sizes=(1, 1),
        remarks=(Remark(MARKUP, origins),) * 200,
        rewrites=(Rewrite(MARKUP, MARKUP, MARKUP, origins),),
    )
    page = page_of(stage)
    assert MARKUP in code_of(page.code)
    assert opened(page.notes).html.count(html.escape(MARKUP)) == 203
    for view in (page.code.html, opened(page.notes).html, static_html([stage], stage)):
        assert "<img" not in view and "<b>bold" not in view


def test_remarks_that_differ_in_names_alone_are_grouped():
    remarks = (Remark("`a` is fused."), Remark("`b` stays."), Remark("`c` is fused."))
    notes = page_of(Stage("Fuse", "ir", list, sizes=(3, 2), remarks=remarks)).notes
    assert re.findall(r"<summary><i>(\d+).</i>. (.*?)<", notes.html) == [
        ("2", "is fused."),
        ("1", "stays."),
    ]
    assert code_of(notes) == ["a", "c", "b"]


def test_the_example_names_its_strokes_wherever_they_lie():
    images = np.concatenate([tg.examples.stroke_images(seed) for seed in range(20)])
    probabilities = tg.interpret(tg.examples.stroke_classifier(), images)
    assert probabilities.argmax(axis=1).tolist() == [*range(len(tg.examples.STROKES))] * 20
