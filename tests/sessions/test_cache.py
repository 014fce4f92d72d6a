"""Whatever state the cache folder is in, compiling gives the right program."""

import os
import pwd
import shutil
import subprocess
import sys

import pytest
from support.native import assert_close, floats

import tensorglass as tg
from tensorglass.compiler.codegen.disk_cache import Entry, cache_folder
from tensorglass.runtime.cpu import llvm
from tensorglass.workbench.views.dot import wasm_graphviz

X = floats(4)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TENSORGLASS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def builds(monkeypatch):
    """Compiles and checks a program. Gives the number of times that LLVM was needed."""
    compiled, compile_object = [], llvm.compile_object
    monkeypatch.setattr(llvm, "compile_object", lambda *a: compiled.append(a) or compile_object(*a))

    def count(body="-x", expected=-X):
        compiled.clear()
        executable = tg.compile(tg.parse(f"@graph\ndef main(x: f32[4]):\n    return {body}"))
        assert_close(tg.VirtualMachine(executable)["main"](X), expected)
        return len(compiled)

    return count


def flip_a_bit(entry, other):
    stored = bytearray(entry.read_bytes())
    stored[len(stored) // 2] ^= 1
    entry.write_bytes(stored)


DAMAGE = {
    "truncated": lambda entry, other: entry.write_bytes(entry.read_bytes()[:100]),
    "flipped": flip_a_bit,
    "empty": lambda entry, other: entry.write_bytes(b""),
    "folder": lambda entry, other: (entry.unlink(), (entry / "inner").mkdir(parents=True)),
    "another's": lambda entry, other: shutil.copy(other, entry),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_kernel_or_object_is_made_again(damage, builds, folder):
    builds("x * x", X * X)
    others = sorted(folder.iterdir())
    assert [builds(), builds()] == [1, 0]
    kernel, object_code = sorted(set(folder.iterdir()) - set(others))
    whole = kernel.read_bytes()
    DAMAGE[damage](kernel, others[0])
    assert builds() == 0  # The object code is still there.
    assert kernel.read_bytes() == whole
    DAMAGE[damage](kernel, others[0])
    DAMAGE[damage](object_code, others[1])
    assert builds() == 1
    kernel.unlink()
    assert builds() == 0


def test_damaged_code_of_graphviz_is_made_again(monkeypatch, folder):
    # Graphviz itself takes seconds to compile.
    tiny = folder.parent / "tiny.wat"
    tiny.write_text('(module (func (export "layout")))')
    monkeypatch.setattr(wasm_graphviz, "PACKAGE_WASM_PATH", tiny)
    load, other = wasm_graphviz._machine_code.__wrapped__, Entry("graphviz", "another version")
    load()
    [entry] = folder.iterdir()
    other.write(b"other code")
    whole = entry.read_bytes()
    for damage in DAMAGE.values():
        damage(entry, other.path)
        assert [export.name for export in load()[1].exports] == ["layout"]
        assert entry.read_bytes() == whole


def test_a_folder_that_cannot_be_made_is_done_without(builds, folder):
    folder.write_text("a file")
    assert [builds(), builds()] == [1, 1]
    assert folder.read_text() == "a file"


def test_the_folder_may_be_deleted_at_any_time(builds, folder):
    builds()
    shutil.rmtree(folder)
    assert [builds(), builds()] == [1, 0]


@pytest.mark.parametrize("setting", ["", "~/cache"])
def test_a_user_with_no_home(setting, builds, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TENSORGLASS_CACHE", setting)
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    assert [builds(), builds()] == [1, 1]
    assert not list(tmp_path.iterdir())


def test_a_read_only_home_is_read_and_left_alone(builds, monkeypatch, tmp_path):
    monkeypatch.delenv("TENSORGLASS_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert builds() == 1
    monkeypatch.chdir(cache_folder())  # Another user could not get here by its whole path.
    monkeypatch.setenv("TENSORGLASS_CACHE", ".")
    names, user = sorted(os.listdir()), os.geteuid()
    os.chmod(".", 0o555)
    try:
        os.seteuid(user or 65534)  # Permissions do not bind root.
        counts = [builds(), builds("x * x", X * X), builds("x * x", X * X)]
    finally:
        os.seteuid(user)
        os.chmod(".", 0o755)
    assert counts == [0, 1, 1]
    assert sorted(os.listdir()) == names


def test_past_the_limit_the_entries_that_were_used_longest_ago_go(monkeypatch, folder):
    monkeypatch.setenv("TENSORGLASS_CACHE_MB", "1")
    folder.mkdir()
    (folder / "notes.txt").write_text("not ours")
    os.utime(folder / "notes.txt", (0, 0))
    entries = [Entry("object", str(number)) for number in range(20)]
    for number, entry in enumerate(entries):
        entry.write(bytes(100_000))
        os.utime(entry.path, (number, number))  # The clock of files is too coarse for a test.
        assert entries[0].read() == bytes(100_000)
    assert [n for n, entry in enumerate(entries) if entry.exists()] == [0, *range(13, 20)]
    assert (folder / "notes.txt").exists()


def test_small_entries_are_trimmed_too(monkeypatch, folder):
    monkeypatch.setenv("TENSORGLASS_CACHE_MB", "1")
    monkeypatch.setattr(os, "fsync", lambda _: None)
    for number in range(400):
        Entry("object", str(number)).write(b"code")
    assert 800_000 < len(os.listdir(folder)) * 4096 < 1_000_000


def test_a_limit_that_is_no_number_is_named(monkeypatch, builds):
    monkeypatch.setenv("TENSORGLASS_CACHE_MB", "2 GB")
    with pytest.raises(tg.Error, match="TENSORGLASS_CACHE_MB is '2 GB'"):
        builds()


def test_processes_fill_and_empty_one_cache_at_once():
    script = """
import sys, numpy as np, tensorglass as tg
def check(number):
    text = f"@graph\\ndef main(x: f32[4]):\\n    return x + {number}.0"
    main = tg.VirtualMachine(tg.compile(tg.parse(text)))["main"]
    assert (main(np.ones(4, "f")) == number + 1).all()
check(0)
print(flush=True)
sys.stdin.read()
for number in range(16):
    check(number // 2)
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    children = [
        subprocess.Popen(
            [sys.executable, "-c", script],
            env=os.environ | {"TENSORGLASS_CACHE_MB": limit},
            **pipes,
        )
        for limit in ("100", "0")
    ]
    for child in children:
        child.stdout.readline()
    for child in children:
        child.stdin.close()
        child.stdout.close()
    assert [child.wait(120) for child in children] == [0, 0]
