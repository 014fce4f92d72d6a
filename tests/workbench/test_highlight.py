import pytest

from tensorglass.workbench.views.highlight import Word, split_words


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
