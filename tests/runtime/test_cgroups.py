"""The default thread count and the memory limit, on trees of control groups that we lay out."""

import os

import pytest

from tensorglass.runtime.core import cgroups
from tensorglass.runtime.core.devices import host_memory_bytes
from tensorglass.runtime.cpu.thread_pool import default_thread_count

V2 = "30 24 0:26 {root} {top} rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
V1 = """22 1 8:1 / / rw - ext4 /dev/sda1 rw
31 24 0:27 {root} {top}/cpuset rw - cgroup cgroup rw,cpuset
32 24 0:28 {root} {top}/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct
33 24 0:29 {root} {top}/memory rw - cgroup cgroup rw,memory
34 24 0:30 / {top}/unified rw - cgroup2 cgroup2 rw
"""


@pytest.fixture
def lay_out(tmp_path, monkeypatch):
    """Make this a machine of 16 processors, with these mounts, memberships and files."""
    monkeypatch.setattr(cgroups, "PROCESS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(16)), raising=False)
    top = tmp_path / "control groups"

    def write(mounts, membership, files, root="/"):
        escaped = str(top).replace(" ", r"\040")
        (tmp_path / "mountinfo").write_text(mounts.format(root=root, top=escaped))
        (tmp_path / "cgroup").write_text(membership + "\n")
        for name, text in files.items():
            (top / name).parent.mkdir(parents=True, exist_ok=True)
            (top / name).write_text(f"{text}\n")

    return write


@pytest.mark.parametrize(
    ("text", "threads"),
    [
        ("200000 100000", 2),
        ("250000 100000", 3),
        ("1000 100000", 1),
        ("6400000 100000", 16),
        ("max 100000", 16),
        ("100000 0", 16),
        ("", 16),
    ],
)
def test_version_2(lay_out, text, threads):
    lay_out(V2, "0::/", {"cpu.max": text})
    assert default_thread_count() == threads


@pytest.mark.parametrize(("outer", "inner", "threads"), [(300, "max", 3), (300, 900, 3), (9, 2, 1)])
def test_the_tightest_group_above_us_counts(lay_out, outer, inner, threads):
    files = {"pod/cpu.max": f"{outer} 100", "pod/a:b/cpu.max": f"{inner} 100"}
    lay_out(V2, "0::/pod/a:b", files | {"pod/neighbour/cpu.max": "1 100"})
    assert default_thread_count() == threads


@pytest.mark.parametrize(("quota", "threads"), [(200000, 4), (75000, 2), (-1, 16)])
@pytest.mark.parametrize(
    ("root", "folder"),
    [("/", "docker/abc/"), ("/docker", "abc/"), ("/docker/abc", ""), ("/elsewhere", "")],
)
def test_version_1(lay_out, quota, threads, root, folder):
    files = {
        f"cpu,cpuacct/{folder}cpu.cfs_quota_us": quota,
        f"cpu,cpuacct/{folder}cpu.cfs_period_us": 50000,
    }
    lay_out(V1, "3:cpuset:/\n2:cpu,cpuacct:/docker/abc\n0::/", files, root)
    assert default_thread_count() == threads


def test_without_control_groups_affinity_decides(lay_out):
    assert default_thread_count() == 16
    assert cgroups.memory_limit() is None


@pytest.mark.parametrize(
    ("mounts", "name"), [(V2, "job/memory.max"), (V1, "memory/job/memory.limit_in_bytes")]
)
def test_memory_limit(lay_out, mounts, name):
    lay_out(mounts, "4:memory:/job\n0::/job", {name: 2**20})
    assert host_memory_bytes.__wrapped__() == 2**20
