"""Writing IR text a line at a time, as the generators of random cases do."""

from collections.abc import Collection, Iterable


def main_text(params: Iterable[str], lines: Iterable[str]) -> str:
    return "\n    ".join([f"@graph\ndef main({', '.join(params)}):", *lines])


class Body:
    """The lines of a function so far, and the values that none of them reads."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.unread: list[str] = []

    def bind(self, name: str, call: str, reads: Collection[str], type_: str = "") -> None:
        self.lines.append(f"{name}: {type_} = {call}" if type_ else f"{name} = {call}")
        self.unread = [each for each in self.unread if each not in reads]
        self.unread.append(name)

    def returning(self, results: Iterable[str]) -> list[str]:
        return [*self.lines, f"return {', '.join(results)}"]
