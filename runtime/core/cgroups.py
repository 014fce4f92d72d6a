"""The limits that a container puts on this process, as Linux's control groups give them.

Groups form a tree of folders, and a group's limit binds all those below it. Version 2 has one
tree. Version 1 has one for each controller, and a machine may mount both kinds.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

PROCESS = Path("/proc/self")


def processor_quota() -> float | None:
    """Return how many processors' worth of time we may use, or None if there is no limit."""
    quotas = []
    for group in _groups("cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            if len(numbers := _limits_in(group, names)) == 2:
                quota, period = numbers
                quotas.append(quota / period)
    return min(quotas, default=None)


def memory_limit() -> int | None:
    """Return how many bytes we may use, or None if there is no limit."""
    names = ["memory.max", "memory.limit_in_bytes"]
    limits = [limit for group in _groups("memory") for limit in _limits_in(group, names)]
    return min(limits, default=None)


def _limits_in(group: Path, names: list[str]) -> list[int]:
    """The positive numbers in these files. "No limit" is written as max, or as -1."""
    words = [word for name in names for word in _text_of(group / name).split()]
    return [int(word) for word in words if word.isdecimal() and int(word) > 0]


def _groups(controller: str) -> Iterator[Path]:
    """The folders of our own groups, and of the groups above them."""
    # A line is "4:cpu,cpuacct:/path". That of version 2 names no controller.
    paths = {}
    for controllers, path in re.findall(r"(?m)^\d+:(.*?):(.*)$", _text_of(PROCESS / "cgroup")):
        paths.update(dict.fromkeys(controllers.split(","), path))
    # A line is "id parent device root folder ... - type source options".
    mounts = r"(?m)^\S+ \S+ \S+ (\S+) (\S+) .* - (cgroup2?) \S+ (\S+)$"
    for root, folder, kind, options in re.findall(mounts, _text_of(PROCESS / "mountinfo")):
        if kind == "cgroup" and controller not in options.split(","):
            continue
        top = Path(_unescaped(folder))
        yield top
        # A container often mounts only its own part of the tree, which begins at `root`.
        with suppress(KeyError, ValueError):
            ours = Path(paths[controller if kind == "cgroup" else ""]).relative_to(_unescaped(root))
            yield from (top / each for each in (ours, *ours.parents))


def _unescaped(path: str) -> str:
    """The table of mounts writes a space or a backslash as its octal code."""
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), path)


def _text_of(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
