"""Instruments that watch passes and change nothing. This is `tg.instruments`.

timing = Timing()
with PassContext(instruments=[timing, Print(after=["FoldConstant"])]):
    compile(module)
print(timing)
"""

from __future__ import annotations

import re
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TextIO

from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.ir.names import identifier
from tensorglass.compiler.passes.infrastructure.base import nesting_depth
from tensorglass.compiler.passes.infrastructure.registry import (
    PassInfo,
    pass_names,
    warn_of_unknown,
)
from tensorglass.runtime.core.errors import FileAccessError
from tensorglass.runtime.core.files import PathLike, as_path, open_for_reading, write_text

__all__ = ["Dump", "Print", "Timing"]


@dataclass
class PassTime:
    name: str
    seconds: float = 0.0
    children: list[PassTime] = field(default_factory=list)
    is_finished: bool = False

    @property
    def own_seconds(self) -> float:
        return self.seconds - sum(child.seconds for child in self.children)


class Timing:
    """Times each pass. Print it to see the tree, or read `passes`."""

    def __init__(self) -> None:
        self.passes: list[PassTime] = []
        self._running: list[tuple[PassTime, int, float]] = []  # each with its depth and start

    def run_before_pass(self, module: IRModule, info: PassInfo) -> None:
        self._stop_from(nesting_depth())
        entry = PassTime(info.name)
        siblings = self._running[-1][0].children if self._running else self.passes
        siblings.append(entry)
        self._running.append((entry, nesting_depth(), time.perf_counter()))

    def run_after_pass(self, module: IRModule, info: PassInfo) -> None:
        if stopped := self._stop_from(nesting_depth()):
            stopped[-1].is_finished = True

    def exit_pass_ctx(self) -> None:
        self._stop_from(nesting_depth())

    def _stop_from(self, depth: int) -> list[PassTime]:
        """Stop the clocks at this depth and deeper. A pass that failed has left its own running."""
        now = time.perf_counter()
        stopped = []
        while self._running and self._running[-1][1] >= depth:
            entry, _, start = self._running.pop()
            entry.seconds = now - start
            stopped.append(entry)
        return stopped

    def render(self) -> str:
        """A table of total time, own time and share of the parent, with passes indented."""
        rows = _rows(self.passes, sum(entry.seconds for entry in self.passes), indent="")
        width = max((len(label) for label, _ in rows), default=4)
        header = ("pass", f"{'total ms':>10}{'own ms':>10}{'share':>8}")
        return "\n".join(f"{label:<{width}}{figures}" for label, figures in (header, *rows))

    def __repr__(self) -> str:
        return self.render()


def _rows(entries: list[PassTime], parent_seconds: float, indent: str) -> list[tuple[str, str]]:
    rows = []
    for entry in entries:
        label = indent + entry.name + ("" if entry.is_finished else " (unfinished)")
        share = entry.seconds / parent_seconds if parent_seconds else 0.0
        rows.append(
            (label, f"{entry.seconds * 1e3:10.2f}{entry.own_seconds * 1e3:10.2f}{share:8.1%}")
        )
        rows += _rows(entry.children, entry.seconds, indent + "  ")
    return rows


class Print:
    """Prints the module before or after the named passes. True stands for all of them.

    With no arguments, it prints after every pass.
    """

    def __init__(
        self,
        *,
        before: Iterable[object] | bool = False,
        after: Iterable[object] | bool | None = None,
        file: TextIO | None = None,
    ) -> None:
        if after is None:
            after = before is False
        self._chosen = {"before": _choice(before, "before"), "after": _choice(after, "after")}
        self._file = file

    def run_before_pass(self, module: IRModule, info: PassInfo) -> None:
        self._print("before", module, info)

    def run_after_pass(self, module: IRModule, info: PassInfo) -> None:
        self._print("after", module, info)

    def _print(self, moment: str, module: IRModule, info: PassInfo) -> None:
        chosen = self._chosen[moment]
        if chosen if isinstance(chosen, bool) else info.name in chosen:
            print(f"# {moment} {info.name}\n{module}", file=self._file)


def _choice(passes: Iterable[object] | bool, parameter: str) -> tuple[str, ...] | bool:
    if isinstance(passes, bool):
        return passes
    names = pass_names(passes, parameter)
    warn_of_unknown(names, stacklevel=3)
    return names


class Dump:
    """Writes the module after each pass to a numbered file, such as 003_FoldConstant.tgir.

    The numbers carry on from any dumps that are in the folder. `refresh` deletes those first.
    """

    _MARK = "# dumped after "
    _FILE_NAME = re.compile(r"(\d{3,})_\w+\.tgir")

    def __init__(self, folder: PathLike, *, refresh: bool = False) -> None:
        self.folder = as_path(folder)
        self.refresh = refresh
        self._next_number = 0

    def enter_pass_ctx(self) -> None:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            if self.refresh:
                for path in filter(self._is_dump, self._numbered_files()):
                    path.unlink()
            self._next_number = max(self._numbered_files().values(), default=-1) + 1
        except OSError as error:
            raise FileAccessError(
                f"Cannot dump into {self.folder}: {error.strerror or error}.",
                remedy="Name a folder that you can write to.",
            ) from None

    def run_after_pass(self, module: IRModule, info: PassInfo) -> None:
        name = identifier(info.name)[:100]
        path = self.folder / f"{self._next_number:03}_{name}.tgir"
        version, _, functions = str(module).partition("\n")
        write_text(path, f"{version}\n{self._MARK}{name}\n{functions}")
        self._next_number += 1

    def _numbered_files(self) -> dict[Path, int]:
        matches = ((path, self._FILE_NAME.fullmatch(path.name)) for path in self.folder.iterdir())
        return {path: int(match[1]) for path, match in matches if match}

    def _is_dump(self, path: Path) -> bool:
        """A name proves nothing, since the user's own file could have it. The second line does."""
        if not path.is_file():
            return False
        with open_for_reading(path) as file:
            return file.read(100).partition(b"\n")[2].startswith(self._MARK.encode())
