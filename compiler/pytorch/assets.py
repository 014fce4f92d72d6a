"""The files that a compiled module consists of. It keeps each as a tensor of bytes.

manifest.json       the format's version, the signatures, the builds and the current device
graphs.json         the imported model, once for each set of input shapes
parameters.npz      its weights
executable_0.tgx    one for each build: a graph, compiled for a device
"""

import hashlib
import json
import os
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch

from tensorglass.compiler.frontends.pytorch.tensors import as_array, as_torch
from tensorglass.compiler.pytorch.manifest import check_manifest
from tensorglass.compiler.pytorch.signatures import Json
from tensorglass.runtime.core.allocators import aligned_empty
from tensorglass.runtime.core.errors import Error, FileAccessError, FormatError
from tensorglass.runtime.core.files import (
    PathLike,
    as_path,
    atomic_write,
    open_for_reading,
    read_text,
)
from tensorglass.runtime.core.stored import JsonReader, require_version

FORMAT = "tensorglass-torch"
VERSION = 1

MANIFEST, GRAPHS, PARAMETERS = "manifest.json", "graphs.json", "parameters.npz"

Assets = dict[str, torch.Tensor]  # by file name

_AGAIN = "Copy the folder again, or export the model again."


def executable_name(build: int) -> str:
    return f"executable_{build}.tgx"


def asset_names(manifest: Json) -> list[str]:
    """All but the manifest. They are never read from it, so it cannot name a file elsewhere."""
    return [GRAPHS, PARAMETERS, *map(executable_name, range(len(manifest["builds"])))]


def encode_manifest(manifest: Json) -> torch.Tensor:
    text = json.dumps({"format": FORMAT, "version": VERSION, **manifest})
    return torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8)


def decode_manifest(text: str | bytes, name: PathLike = MANIFEST) -> Json:
    reader = JsonReader(str(name), _AGAIN)
    manifest = reader.parse(text)
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise FormatError(f"{name} is damaged, or is not a manifest of ours.", remedy=_AGAIN)
    require_version(manifest.get("version"), VERSION, reader.subject)
    check_manifest(manifest, reader)
    return manifest


def _checksum(content: torch.Tensor | Json) -> str:
    if isinstance(content, torch.Tensor):
        return hashlib.sha256(as_array(content).data).hexdigest()
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def write_folder(directory: PathLike, assets: Mapping[str, torch.Tensor]) -> None:
    folder = as_path(directory)
    _prepare(folder)
    manifest = decode_manifest(as_array(assets[MANIFEST]).tobytes())
    checksums = {MANIFEST: _checksum(manifest)}
    checksums |= {name: _checksum(assets[name]) for name in asset_names(manifest)}
    text = json.dumps({**manifest, "checksums": checksums}, indent=1) + "\n"
    # No file takes its place until all are written, so a full disk spares an earlier export.
    # The manifest's turn comes last, so that an export that is cut short never passes for whole.
    with ExitStack() as drafts:
        files = {name: drafts.enter_context(atomic_write(folder / name)) for name in checksums}
        for name, file in files.items():
            file.write(text.encode() if name == MANIFEST else as_array(assets[name]).data)
            file.flush()


def _prepare(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        cause = f"Cannot make the folder {folder}: {error.strerror}."
        raise FileAccessError(cause, remedy="Choose another folder.") from None
    if (folder / MANIFEST).exists():
        try:
            is_ours = FORMAT in read_text(folder / MANIFEST)
        except Error:
            is_ours = False
        if not is_ours:
            cause = f"{folder / MANIFEST} belongs to something else, and would be overwritten."
            raise FileAccessError(cause, remedy="Export to an empty folder.")


def read_folder(directory: PathLike) -> Assets:
    folder = as_path(directory)
    manifest = decode_manifest(read_text(folder / MANIFEST), folder / MANIFEST)
    checksums = manifest.pop("checksums", None)

    def verified(name: str, content: Any) -> Any:
        if not isinstance(checksums, dict) or checksums.get(name) != _checksum(content):
            cause = f"{folder / name} is damaged: its checksum does not match."
            raise FormatError(cause, remedy=_AGAIN)
        return content

    assets = {MANIFEST: encode_manifest(verified(MANIFEST, manifest))}
    return assets | {name: verified(name, _read(folder / name)) for name in asset_names(manifest)}


def _read(path: Path) -> torch.Tensor:
    with open_for_reading(path) as file:
        data = aligned_empty((os.fstat(file.fileno()).st_size,), "u8")
        file.readinto(data.data)  # type: ignore[attr-defined]
    return as_torch(data)
