"""Users' names may hold anything. Here they become identifiers, comments and strings."""

import json
import re
import unicodedata
from collections.abc import Iterable

_LONGEST = 64

# The keywords of C and C++, and the macros in lower case that compilers and C libraries define.
_RESERVED_WORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char16_t char32_t
    char8_t class co_await co_return co_yield compl complex concept const const_cast consteval
    constexpr constinit continue decltype default delete do double dynamic_cast else enum errno
    explicit export extern false float for friend goto i386 if imaginary inline int int16_t int32_t
    int64_t int8_t linux long math_errhandling mutable namespace new noexcept noreturn not not_eq
    nullptr operator or or_eq private protected public register reinterpret_cast requires restrict
    return short signed sizeof static static_assert static_cast stderr stdin stdout struct switch
    template this thread_local throw true try typedef typeid typename typeof typeof_unqual uint16_t
    uint32_t uint64_t uint8_t union unix unsigned using virtual void volatile wchar_t while xor
    xor_eq
"""
_RESERVED = frozenset(_RESERVED_WORDS.split())


def identifier(name: str, fallback: str) -> str:
    """In lower case, so that names which differ also differ as macros and as files."""
    unaccented = (c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    words = re.findall("[a-z0-9]+", "".join(unaccented).lower())
    if not words or words[0][0].isdigit() or "_".join(words) in _RESERVED:
        words.insert(0, fallback)
    return "_".join(words)[:_LONGEST].rstrip("_")


def distinct_identifiers(names: Iterable[str], fallback: str, taken: set[str]) -> list[str]:
    """One for each name, and none of them among `taken`, to which they are added."""
    chosen = []
    for name in names:
        candidate = stem = identifier(name, fallback)
        number = 1
        while candidate in taken:
            number += 1
            candidate = f"{stem}_{number}"
        taken.add(candidate)
        chosen.append(candidate)
    return chosen


def in_comment(text: str) -> str:
    """Quoted, on one line, and without the pairs that open or close a comment or a trigraph."""
    return re.sub(r"(?<=\*)/|(?<=/)\*|(?<=\?)\?", r"\\\g<0>", json.dumps(text))


def llvm_string(text: str) -> str:
    """The type and the value of a C string."""
    data = text.replace("\0", " ").encode("utf-8", "backslashreplace") + b"\0"
    escaped = (chr(b) if 32 <= b < 127 and chr(b) not in '"\\' else f"\\{b:02X}" for b in data)
    return f'[{len(data)} x i8] c"{"".join(escaped)}"'
