"""The cache folder, which any number of processes may share.

An entry is named by a hash of everything that decides its contents, so none can be out of date.
The cache is only ever a saving: a damaged entry is made again, and a folder that cannot be
written is done without.
"""

import hashlib
import os
import shutil
from contextlib import suppress
from pathlib import Path

from tensorglass.runtime.core.errors import BadValueError
from tensorglass.runtime.core.files import DRAFT_SUFFIX, write_bytes

_SUFFIX = ".tgcache"  # No other file is ever removed, whichever folder the user has named.
_DIGEST_BYTES = 32
_DISK_BLOCK_BYTES = 4096

_LIMIT_VARIABLE = "TENSORGLASS_CACHE_MB"
_DEFAULT_MEGABYTES = 2000
_TRIMS_PER_FILLING = 64  # how often the folder is measured, while its limit's worth is written
_SHARE_KEPT = 0.9


def cache_folder() -> Path:
    folder = os.path.expanduser(os.environ.get("TENSORGLASS_CACHE") or _usual_folder())
    has_no_home = folder.startswith("~")
    return Path(os.devnull if has_no_home else folder)


def _usual_folder() -> str:
    # A bare clone has no platformdirs, which also raises for a user with no home.
    with suppress(ImportError, RuntimeError):
        from platformdirs import user_cache_dir

        return user_cache_dir("tensorglass")
    return "~/.cache/tensorglass"


class Entry:
    """A file that holds a digest of its name and its contents, and then the contents."""

    def __init__(self, kind: str, recipe: str) -> None:
        key = hashlib.sha256(recipe.encode()).hexdigest()
        self.path = cache_folder() / f"{kind}-{key}{_SUFFIX}"

    def exists(self) -> bool:
        return os.path.isfile(self.path)

    def read(self) -> bytes | None:
        with suppress(OSError):
            stored = self.path.read_bytes() if self.exists() else b""
            digest, contents = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
            if digest == self._digest(contents):
                with suppress(OSError):
                    os.utime(self.path)  # The time of a file is that of its last use.
                return contents
        return None

    def write(self, contents: bytes) -> None:
        digest, limit = self._digest(contents), _limit_bytes()
        with suppress(OSError):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            if self.path.is_dir():
                shutil.rmtree(self.path)
            write_bytes(self.path, digest + contents)
            # Measuring a large folder is slow, and no process sees all the writes. So the digest
            # serves as a lottery ticket, with a chance that grows with the entry's size.
            if int.from_bytes(digest) % (limit // _TRIMS_PER_FILLING + 1) < _on_disk(len(contents)):
                _trim(self.path.parent, limit)

    def _digest(self, contents: bytes) -> bytes:
        return hashlib.sha256(self.path.name.encode() + contents).digest()


def _limit_bytes() -> int:
    setting = os.environ.get(_LIMIT_VARIABLE, "").strip() or str(_DEFAULT_MEGABYTES)
    if not setting.isdecimal():
        raise BadValueError(
            f"{_LIMIT_VARIABLE} is {setting!r}, but must be a whole number of megabytes.",
            remedy=f"Set it to {_DEFAULT_MEGABYTES}, for example, or unset it.",
        )
    return int(setting) * 10**6


def _on_disk(size: int) -> int:
    return size + -size % _DISK_BLOCK_BYTES


def _trim(folder: Path, limit: int) -> None:
    """Keep the entries that were used last, and leave some room for more."""
    found = []
    for name in os.listdir(folder):
        if name.endswith((_SUFFIX, DRAFT_SUFFIX)):  # A process that is killed may leave a draft.
            with suppress(OSError):  # Another process may be trimming too.
                status = (folder / name).stat()
                found.append((status.st_mtime_ns, status.st_size, name))
    room = limit * _SHARE_KEPT
    for _, size, name in sorted(found, reverse=True):
        room -= _on_disk(size)
        if room < 0:
            with suppress(OSError):
                (folder / name).unlink()
