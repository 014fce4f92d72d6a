"""The user's text: its syntax tree, and the way back from a node to a place in it."""

import ast
import difflib
import re
import threading
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from tensorglass.compiler.diagnostics.errors import DiagnosticError, located_at
from tensorglass.compiler.diagnostics.span import Origins, Span
from tensorglass.runtime.core.errors import Error
from tensorglass.runtime.core.forking import hold_during_forks
from tensorglass.runtime.core.resources import require_room

MAX_CHARACTERS = 8_000_000
MAX_LINES = 250_000  # Reading more would take long, only to find too many operators.
MAX_NESTING = 200
MAX_INDENTATION = 99  # levels: Python's own limit
_BYTES_PER_WORD = 2000  # more than its syntax tree and its IR take

Node = ast.expr | ast.stmt | ast.arg | ast.keyword

TOO_DEEP = f"The text is nested too deeply: the limit is {MAX_NESTING} levels."
SPLIT_IT = "Split long expressions, and give their parts names."

# The filters of warnings belong to the whole process. Two threads would restore each other's.
_parsing = threading.RLock()
hold_during_forks(_parsing)


class Source:
    def __init__(self, text: str, name: str, first_line: int = 1) -> None:
        if len(text) > MAX_CHARACTERS:
            raise DiagnosticError(
                f"The text has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}.",
                Span(name),
                'Pass weights in `constants`, and refer to them with const("name").',
            )
        text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        self.name = name
        self.text = text
        self.lines = text.split("\n")
        code = [line for line in self.lines if line.strip() and not line.lstrip().startswith("#")]
        if len(code) > MAX_LINES:
            raise DiagnosticError(
                f"The text has {len(code):,} lines of code, and the limit is {MAX_LINES:,}.",
                Span(name),
                "Split the program, or write the repetition as a loop in a kernel.",
            )
        # Text that is indented as a whole is read as a block, which leaves its columns alone.
        self._is_indented = bool(code) and code[0].startswith((" ", "\t"))
        if self._is_indented:
            self.lines.insert(0, "if True:")
        self._lines_before = first_line - 1 - self._is_indented
        self._columns: dict[int, list[int]] = {}

    def statements(self) -> list[ast.stmt]:
        """Parse the text. The result is shallow enough to walk by recursion."""
        self._require_plain_characters()
        # Python reports deep nesting as a lack of memory, so rule out a real one first.
        words = sum(1 for _ in re.finditer(r"\w+|[(\[]", self.text))
        require_room(words * _BYTES_PER_WORD, f"parse {self.name}")
        try:
            with _parsing, warnings.catch_warnings(action="ignore"):
                statements = ast.parse("\n".join(self.lines)).body
        except SyntaxError as error:
            raise self._syntax_error(error) from None
        except (RecursionError, MemoryError):
            # Python does not say where it gave up. The longest line is the likely place.
            longest = max(range(len(self.lines)), key=lambda index: len(self.lines[index]))
            place = Span(self.name, longest + 1 + self._lines_before)
            raise DiagnosticError(TOO_DEEP, place, SPLIT_IT) from None
        if self._is_indented and isinstance(block := statements[0], ast.If):
            statements = block.body + block.orelse + statements[1:]
        self._require_shallow(statements)
        return statements

    def _require_plain_characters(self) -> None:
        for number, line in enumerate(self.lines, 1 + self._lines_before):
            if "\0" in line or line.encode(errors="replace").decode() != line:
                raise DiagnosticError(
                    "The text contains a NUL byte or a broken character.",
                    Span(self.name, number),
                    "Save it as UTF-8. A binary model is read with tg.from_onnx.",
                )

    def _syntax_error(self, error: SyntaxError) -> DiagnosticError:
        number = min(error.lineno or 1, len(self.lines))
        line = self.lines[number - 1]
        column = min(max((error.offset or 1) - 1, 0), len(line))
        end = (error.end_offset or 0) - 1 if error.end_lineno == number else 0
        place = Span(self.name, number + self._lines_before, column, max(end, column + 1), line)
        if error.msg == "too many nested parentheses":
            return DiagnosticError(TOO_DEEP, place, SPLIT_IT)
        if error.msg == "too many levels of indentation":
            cause = f"Blocks are nested more than {MAX_INDENTATION} deep."
            return DiagnosticError(cause, place, "Merge some of the loops or tests.")
        # Python's message may quote a line number of its own, which counts differently.
        message = error.msg.split(" (detected at line")[0].split(" on line")[0]
        return DiagnosticError(f"Syntax error: {message}.", place, "The text must be valid Python.")

    def _require_shallow(self, roots: Iterable[ast.AST]) -> None:
        level = list(roots)
        for _ in range(MAX_NESTING):
            level = [child for node in level for child in ast.iter_child_nodes(node)]
        for node in level:
            if isinstance(node, Node):
                raise self.error(node, TOO_DEEP, SPLIT_IT)

    def unquoted(self, node: ast.expr) -> ast.expr:
        """Read an annotation that is written as a string. Its errors point at that string."""
        if not isinstance(node, ast.Constant) or not isinstance(node.value, str):
            return node
        try:
            statements = Source(node.value.strip(), self.name).statements()
        except DiagnosticError as error:
            raise self.error(node, error.cause, error.remedy) from None
        match statements:
            case [ast.Expr(inner)]:
                for part in ast.walk(inner):
                    ast.copy_location(part, node)
                return inner
        raise self.error(node, "Expected a type or a size in these quotes.", 'Write "f32[n, 8]".')

    def span(self, node: Node) -> Span:
        """The node's place: all of it, or its first line if it has several."""
        line = self.lines[node.lineno - 1]
        start, end = self._column(node.lineno, node.col_offset), len(line)
        if node.end_lineno == node.lineno and node.end_col_offset is not None:
            end = self._column(node.lineno, node.end_col_offset)
        return Span(self.name, node.lineno + self._lines_before, start, end, line)

    def _column(self, number: int, offset: int) -> int:
        """`ast` counts UTF-8 bytes, and people count characters."""
        line = self.lines[number - 1]
        if line.isascii():
            return offset
        if number not in self._columns:
            columns = [column for column, char in enumerate(line) for _ in char.encode()]
            self._columns[number] = [*columns, len(line)]
        return self._columns[number][offset]

    def origins(self, node: Node) -> Origins:
        return (self.span(node),)

    def error(self, node: Node, cause: str, remedy: str = "") -> DiagnosticError:
        return DiagnosticError(cause, self.span(node), remedy)

    @contextmanager
    def at(self, node: Node) -> Iterator[None]:
        """Point at `node` for any error that does not yet have a place."""
        try:
            yield
        except DiagnosticError:
            with located_at(self.origins(node)):
                raise
        except Error as error:
            raise self.error(node, error.cause, error.remedy) from None
        except RecursionError:
            raise self.error(node, TOO_DEEP, SPLIT_IT) from None


def suggestion(name: str, known: Iterable[str], otherwise: str) -> str:
    """The remedy for an unknown name."""
    names = list(known)
    unabbreviated = [each for each in names if len(name) > 2 and each.startswith(name)]
    close = unabbreviated[:3] or difflib.get_close_matches(name[:100], names, n=3)
    return f"Did you mean {' or '.join(close)}?" if close else otherwise
