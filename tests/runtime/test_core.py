"""Devices, the function registry and files."""

import os

import pytest

from tensorglass.runtime.core import files, registry
from tensorglass.runtime.core.devices import Location, cpu, parse_location
from tensorglass.runtime.core.errors import (
    BadTypeError,
    BadValueError,
    FileAccessError,
    FormatError,
    MissingFileError,
    UnknownNameError,
)


def test_devices_compare_by_kind_and_id():
    assert cpu() == cpu(0) != cpu(1)
    assert parse_location(str(cpu(3))) == Location(cpu(3))
    with pytest.raises(BadValueError):
        cpu(-1)
    with pytest.raises(BadTypeError):
        cpu("0")


def test_registry():
    @registry.register_func("test.double")
    def double(x):
        return 2 * x

    assert registry.get_global_func("test.double") is double
    assert "test.double" in registry.list_global_func_names()
    with pytest.raises(BadValueError, match="override=True"):
        registry.register_func("test.double", abs)
    registry.register_func("test.double", abs, override=True)
    assert registry.get_global_func("test.double") is abs

    registry.remove_global_func("test.double")
    assert registry.get_global_func("test.double", allow_missing=True) is None
    for function in (registry.get_global_func, registry.remove_global_func):
        with pytest.raises(UnknownNameError, match=r"test\.double"):
            function("test.double")


@pytest.mark.parametrize("arguments", [(abs,), ("test.number", 3)])
def test_registry_refuses_wrong_types(arguments):
    with pytest.raises(BadTypeError):
        registry.register_func(*arguments)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_text_is_read_as_people_save_it(tmp_path, encoding, newline):
    path = tmp_path / "mon modèle.txt"
    path.write_bytes(f"é{newline}{newline}\tb".encode(encoding))
    assert files.read_text(path) == "é\n\n\tb"


@pytest.mark.parametrize(
    ("data", "reason"), [(b"x" * 11, "limit of 10"), (b"a\n\xe9", "line 2"), (b"a\0b", "binary")]
)
def test_unreadable_text_is_refused(tmp_path, data, reason):
    (tmp_path / "a").write_bytes(data)
    with pytest.raises(FormatError, match=reason):
        files.read_text(tmp_path / "a", limit_bytes=10)


def test_bad_paths(tmp_path):
    with pytest.raises(MissingFileError):
        files.read_text(tmp_path / "absent")
    with pytest.raises(MissingFileError, match="folder"):
        files.write_text(tmp_path / "absent" / "a", "")
    with pytest.raises(FileAccessError, match="is a folder"):
        files.read_text(tmp_path)
    with pytest.raises(FileAccessError, match="is a folder"):
        files.write_text(tmp_path, "")
    with pytest.raises(FileAccessError, match="too long"):
        files.write_text(tmp_path / ("a" * 300), "")
    with pytest.raises(BadTypeError):
        files.read_text(None)
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(os.geteuid() == 0, reason="Permissions do not bind the superuser.")
def test_read_only_file_is_kept(tmp_path):
    path = tmp_path / "a"
    path.write_text("old")
    path.chmod(0o444)
    with pytest.raises(FileAccessError, match="read-only"):
        files.write_text(path, "new")
    assert path.read_text() == "old"


def test_interrupted_write_loses_nothing(tmp_path):
    path = tmp_path / "a"
    files.write_text(path, "old")
    with pytest.raises(KeyboardInterrupt), files.atomic_write(path) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_write_keeps_links_and_permissions(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.write_text("old")
    real.chmod(0o640)
    link.symlink_to(real)
    files.write_text(link, "new")
    assert link.is_symlink()
    assert real.read_text() == "new"
    assert real.stat().st_mode & 0o777 == 0o640
