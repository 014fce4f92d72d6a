"""Measuring on a real Dask scheduler and two worker processes, all on loopback."""

import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
from distributed import Client, Event, LocalCluster
from support.tuning import doubling, is_gone, matmul, wait_until, workers_under

import tensorglass as tg
from tensorglass.compiler.target import as_targets
from tensorglass.compiler.tuning import cluster as remote


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    path = os.pathsep.join([str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH", "")])
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_port": 0}
    with LocalCluster(n_workers=0, **local) as cluster, Client(cluster) as client:
        client.folder, client.processes = folder, []
        # One is a daemon under a nanny, as by default. The other stays dead when it is killed.
        for name, nanny in (("kept", "--nanny"), ("doomed", "--no-nanny")):
            flags = ["--resources", "board=1", "--host", "127.0.0.1", "--nthreads", "2", nanny]
            flags += ["--name", name, "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
            command = [sys.executable, "-m", "dask", "worker", cluster.scheduler_address, *flags]
            environment = os.environ | {"PYTHONPATH": path, "HANGING_MARK": str(folder / name)}
            client.processes.append(
                subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.DEVNULL)
            )
        try:
            client.wait_for_workers(2, timeout=120)
            yield client
        finally:
            alive = [psutil.Process(each.pid) for each in client.processes if each.poll() is None]
            for process in alive + [child for each in alive for child in each.children(True)]:
                process.kill()
            for process in client.processes:
                process.wait()


def runner_of(client, **options):
    return tg.tuning.ClusterRunner(client, **{"wait": 120, "timeout": 500, "threads": 1, **options})


def test_a_task_is_tuned_on_the_devices(client, workers):
    builder = workers["builder"]
    [winner] = tg.tune(
        matmul.task(8, 8, 8), "cpu", 4, "grid", None, builder=builder, runner=runner_of(client)
    )
    assert 0 < winner.cost <= winner.default_cost
    assert any(workers_under(process.pid) for process in client.processes)


def test_with_no_device_the_error_says_why(client):
    def message(executor, key):
        with pytest.raises(tg.tuning.NoDeviceError) as caught:
            runner_of(executor, key=key, wait=0.5).targets_for(as_targets("cpu"))
        assert repr(key) in str(caught.value) and "client.processing()" in str(caught.value)
        return str(caught.value)

    address = client.scheduler.address
    assert f"at {address}: no worker has that key (the keys are: board)" in message(client, "phone")

    def hold():
        Event("release").wait(500)

    holders = [
        client.submit(hold, resources={"board": 1}, pure=False, workers=[name])
        for name in ("kept", "doomed")
    ]
    wait_until(lambda: sum(map(len, client.call_stack().values())) == 2)
    try:
        assert "every device was busy" in message(client, "board")
    finally:
        Event("release").set()
        client.gather(holders)

    with socket.socket() as closed:  # bound, so that it is ours, and not listening
        closed.bind(("127.0.0.1", 0))
        assert "unreachable" in message(f"tcp://127.0.0.1:{closed.getsockname()[1]}", "board")


def test_a_device_that_dies_costs_one_trial(client, workers, faulty):
    doomed, builder = client.processes[1], workers["builder"]
    task = doubling.task("run_hangs", "first", "second", "third", target=faulty)
    hanging, *others = builder.build(task, list(task.space))
    runner = runner_of(client)
    # So that the candidate which hangs goes to the worker that we can kill, the other is busy.
    holder = client.submit(lambda: Event("go").wait(500), resources={"board": 1}, workers=["kept"])
    wait_until(lambda: any(client.call_stack().values()))

    def kill_in_mid_run():
        wait_until((client.folder / "doomed").exists)
        orphans.extend(workers_under(doomed.pid))
        doomed.kill()
        Event("go", client).set()

    orphans = []
    with ThreadPoolExecutor(1) as pool:
        killing = pool.submit(kill_in_mid_run)
        results = dict(runner.run(task, [hanging, *others]))
        killing.result()
    holder.result()
    assert [results[n].error_no.name for n in range(4)] == ["RUNTIME_DEVICE", *["NO_ERROR"] * 3]
    assert "was lost" in results[0].message and orphans
    wait_until(lambda: all(map(is_gone, orphans)))
    wait_until(lambda: not any(client.processing().values()))  # every lease is back


@pytest.mark.parametrize("name", ["x86-64-v2", "x86-64-v4-vnni", "aarch64"])
def test_code_is_built_for_the_devices_processor(client, monkeypatch, name):
    theirs = replace(tg.Target(f"cpu -arch={name}").processor, name="theirs")
    runner = runner_of(client)
    monkeypatch.setattr(runner, "_machine", remote.Machine(theirs, 4))
    assert runner.targets_for(as_targets("cpu")).descriptions == f"cpu -arch={name}"
    with pytest.raises(tg.Error, match="Make the task with target="):
        tg.tuning.GridTuner(matmul.task(4, 4, 4)).tune(1, runner=runner)
