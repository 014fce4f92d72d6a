"""Reading and writing users' files, with errors that say what to do."""

import codecs
import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from tensorglass.runtime.core.errors import (
    BadTypeError,
    BadValueError,
    FileAccessError,
    FormatError,
    MissingFileError,
)

PathLike = str | os.PathLike[str]

TEXT_LIMIT_BYTES = 64 * 2**20
DRAFT_SUFFIX = ".tensorglass-part"

_REMEDIES = {
    **dict.fromkeys((errno.EACCES, errno.EPERM), "Check its permissions and its folder's."),
    **dict.fromkeys(
        (errno.ENOSPC, errno.EDQUOT, errno.EFBIG), "Free some space, or choose another disk."
    ),
    errno.EROFS: "Choose another disk.",
    errno.ENOENT: "Check that its folder exists.",
}


def as_path(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise BadTypeError(f"Expected a file's path, but got a {type(path).__name__}.")
    if "\0" in os.fspath(path):
        raise BadValueError(f"The path {path!r} contains a null character.")
    return Path(os.path.expanduser(path))


def make_folder(folder: Path, remedy: str = "Name another folder.") -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        reason = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        raise FileAccessError(
            f"Cannot make the folder {folder}: {reason}.", remedy=remedy
        ) from None


@contextmanager
def open_for_reading(path: PathLike) -> Iterator[BinaryIO]:
    source = as_path(path)
    try:
        with source.open("rb") as file:
            yield file
    except FileAccessError:
        raise
    except FileNotFoundError:
        raise MissingFileError(
            f"The file {source} does not exist.", remedy="Check the path."
        ) from None
    except OSError as error:
        raise access_error("read", source, error) from None


def read_text(path: PathLike, limit_bytes: int = TEXT_LIMIT_BYTES) -> str:
    """Read a text file as people save it. The result has no BOM, and lines end in a newline."""
    with open_for_reading(path) as file:
        data = file.read(limit_bytes + 1)
    if len(data) > limit_bytes:
        raise FormatError(f"{path} is larger than the limit of {limit_bytes:,} bytes.")
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise FormatError(
            f"{path} is not UTF-8 text.", place=f"line {line}", remedy="Save it as UTF-8."
        ) from None
    if "\0" in text:
        raise FormatError(f"{path} is a binary file, not text.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """Yield a binary file that takes the place of `path` only if the block succeeds."""
    named = as_path(path)
    # Follow links, so that the file behind a link is replaced and the link stays.
    target = Path(os.path.realpath(named))
    # Renaming is atomic only within a file system, so the draft lies beside its target.
    draft = target.parent / f".{os.urandom(8).hex()}{DRAFT_SUFFIX}"
    try:
        _require_replaceable(target, named)
        try:
            with draft.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            with suppress(OSError):
                draft.unlink()
    except FileAccessError:
        raise
    except OSError as error:
        raise access_error("write", named, error) from None


def write_bytes(path: PathLike, data: bytes) -> None:
    with atomic_write(path) as file:
        file.write(data)


def write_text(path: PathLike, text: str) -> None:
    write_bytes(path, text.encode("utf-8", "backslashreplace"))


def _require_replaceable(target: Path, named: Path) -> None:
    if not target.parent.is_dir():
        raise MissingFileError(
            f"Cannot write {named}: the folder {named.parent} does not exist.",
            remedy="Create the folder first.",
        )
    if not target.exists():
        return
    if not target.is_file():
        kind = "a folder" if target.is_dir() else "not a regular file"
        raise FileAccessError(f"Cannot write {named}: it is {kind}.", remedy="Name a file.")
    # A rename would go through, but whoever made the file read-only wanted it kept.
    if not os.access(target, os.W_OK):
        raise FileAccessError(
            f"Cannot write {named}: it is read-only.",
            remedy="Choose another name, or change the file's permissions.",
        )


def access_error(verb: str, path: Path, error: OSError) -> FileAccessError:
    if isinstance(error, IsADirectoryError):
        return FileAccessError(f"Cannot {verb} {path}: it is a folder.", remedy="Name a file.")
    remedy = _REMEDIES.get(error.errno or 0, "")
    return FileAccessError(f"Cannot {verb} {path}: {error.strerror or error}.", remedy=remedy)
