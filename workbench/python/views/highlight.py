"""Colour code."""

from collections.abc import Sequence
from functools import cache
from html import escape
from typing import ClassVar, Literal, NamedTuple

from pygments.lexer import Lexer, RegexLexer
from pygments.lexers.asm import GasLexer, LlvmLexer
from pygments.lexers.python import PythonLexer
from pygments.token import (
    Comment,
    Keyword,
    Name,
    Number,
    String,
    Text,
    _TokenType,
    is_token_subtype,
)

from tensorglass.runtime.core.dtypes import DTYPES, INDEX

Language = Literal["ir", "llvm", "asm", "python"]


class Word(NamedTuple):
    text: str
    style: str  # a CSS class, or ""


class _IrLexer(RegexLexer):
    """Python's lexer would do, but it knows no dtypes and is several times slower."""

    tokens: ClassVar = {
        "root": [
            (r"[ \n]+|[][(),:=]", Text),
            (r"(def|return|for|in|if|elif|else|and|or|not|pass|True|False)\b|@\w+", Keyword),
            (rf"({'|'.join(DTYPES)}|{INDEX}|Out)\b", Keyword.Type),
            (r"\d[\d.]*(e[-+]?\d+)?", Number),
            (r"\w+(?=\()", Name.Function),
            (r"\w+", Text),
            (r""""(\\.|[^"\\])*"|'(\\.|[^'\\])*'""", String),
            (r"#.*", Comment),
            (r".", Text),
        ]
    }


_LEXERS: dict[Language, type[Lexer]] = {
    "ir": _IrLexer,
    "llvm": LlvmLexer,
    "asm": GasLexer,
    "python": PythonLexer,
}

# The first that fits is taken.
_STYLES = (
    (Keyword.Type, "tg-type"),
    (Keyword, "tg-keyword"),
    (Name.Attribute, "tg-comment"),  # the assembler's directives
    (Name.Label, "tg-keyword"),
    (Name.Function, "tg-call"),
    (Name.Variable.Global, "tg-call"),
    (Number, "tg-number"),
    (String, "tg-string"),
    (Comment, "tg-comment"),
)


def split_words(text: str, language: Language) -> list[Word]:
    words = split_text(text + "\n", language)
    return [Word(word.rstrip("\n"), style) for word, style in words if word != "\n"]


def split_text(text: str, language: Language) -> list[Word]:
    """Several lines at once, for a language whose strings may span them."""
    tokens = _lexer(language).get_tokens_unprocessed(text)
    return [Word(word, _style(kind)) for _, kind, word in tokens]


def words_html(words: Sequence[Word]) -> str:
    return "".join(map(_word_html, words))


def _word_html(word: Word) -> str:
    text = escape(word.text, quote=False)
    return f'<span class="{word.style}">{text}</span>' if word.style else text


@cache
def _lexer(language: Language) -> Lexer:
    return _LEXERS[language]()


@cache
def _style(kind: _TokenType) -> str:
    return next((style for family, style in _STYLES if is_token_subtype(kind, family)), "")
