"""Measuring on other machines. A device is a Dask worker that declares a key as a resource:

    dask worker tcp://scheduler:8786 --resources board=1

Each measurement takes that resource, so Dask gives a device to one at a time, among all who use the
cluster, and takes it back however that one ends. Code is built here, for the device's processor.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tensorglass.compiler.records.record import ErrorNo, Result
from tensorglass.compiler.target import Target, Targets
from tensorglass.compiler.target.cpus import ARCHITECTURES
from tensorglass.compiler.tuning.checks import import_extra, require_positive
from tensorglass.compiler.tuning.measuring import REFERENCE_SECONDS, Job
from tensorglass.compiler.tuning.on_device import Machine, describe_machine, measure_here
from tensorglass.compiler.tuning.runner import Runner
from tensorglass.runtime.core.errors import BadTypeError, BadValueError, Error
from tensorglass.runtime.core.processor import Processor, host_processor
from tensorglass.runtime.core.stopping import stop_if_asked

_POLL_SECONDS = 0.01
_ROLL_CALL_SECONDS = 0.25


class NoDeviceError(Error, TimeoutError):
    """No device of a cluster became free."""


@dataclass(frozen=True)
class Lease:
    future: Any
    position: int | None = None  # of its job. None while we only wait for our turn on the device.
    deadline: float = float("inf")


class ClusterRunner(Runner):
    """Checks and times candidates on the workers of a Dask cluster.

    `executor` is a Dask client or a scheduler's address. With no `key`, the workers' one
    resource is the key, and if they declare none, each worker is a device.
    """

    def __init__(self, executor: Any, key: str | None = None, *, wait: float = 10, **options: Any):
        super().__init__(**options)
        require_positive("wait", wait)
        self._dask = import_extra("distributed", "leave out executor=")
        if not isinstance(executor, self._dask.Client | str):
            cause = f"executor is a Dask client or an address, not a {type(executor).__name__}."
            raise BadTypeError(cause, remedy='Write executor=Client("tcp://scheduler:8786").')
        self.key, self.wait = key, wait
        self._is_ours = isinstance(executor, str)
        self._client: Any = None if self._is_ours else executor
        self.address = getattr(getattr(executor, "scheduler", None), "address", executor)
        self._machine: Machine | None = None

    def targets_for(self, targets: Targets) -> Targets:
        """A plain "cpu" means the device's processor."""
        processor = self._machine_of_devices().processor
        if targets.host.description != "cpu" or processor == host_processor():
            return targets
        host = nearest_target(processor)
        others = tuple(host if each.kind == "cpu" else each for each in targets.given)
        return Targets(others if host in others else (*others, host))

    def thread_count(self) -> int:
        return self.threads or self._machine_of_devices().threads

    def close(self) -> None:
        super().close()
        if self._is_ours and self._client is not None:
            client, self._client = self._client, None
            client.close()

    def _machine_of_devices(self) -> Machine:
        if self._machine is None:
            list(self._measure(iter([])))
        assert self._machine is not None
        return self._machine

    def _measure(self, jobs: Iterator[Job]) -> Iterator[tuple[int, list[Result]]]:
        waiting = dict(enumerate(jobs))
        counts = {position: len(job.candidates) for position, job in waiting.items()}
        leases: dict[str, Lease] = {}
        devices: list[str] = []
        roll_call, patience = 0.0, time.monotonic() + self.wait
        with self:
            try:
                while counts or self._machine is None:
                    stop_if_asked()
                    if (now := time.monotonic()) > roll_call:
                        devices, roll_call = self._devices(), now + _ROLL_CALL_SECONDS
                        for address in (
                            set(devices) - leases.keys() if waiting or not counts else ()
                        ):
                            leases[address] = Lease(self._submit(address, describe_machine))
                    for address, lease in list(leases.items()):
                        is_lost = address not in devices or now > lease.deadline
                        if lease.position is not None:
                            patience = now + self.wait
                        if not lease.future.done() and not is_lost:
                            continue
                        del leases[address]
                        answer = (
                            lease.future.result() if lease.future.status == "finished" else None
                        )
                        if lease.position is not None:
                            lost = Result((), ErrorNo.RUNTIME_DEVICE, _why_lost(address, lease))
                            count = counts.pop(lease.position)
                            yield lease.position, answer or [lost] * count
                        elif answer:
                            self._meet(answer, address)
                        elif lease.future.status == "error":
                            remedy = "Install the same release of Tensorglass there."
                            raise Error(_why_lost(address, lease), remedy=remedy)
                        if answer and waiting:
                            position = next(iter(waiting))
                            job = waiting.pop(position)
                            deadline = now + REFERENCE_SECONDS + job.timeout + self.wait
                            future = self._submit(address, measure_here, job)
                            leases[address] = Lease(future, position, deadline)
                            patience = now + self.wait
                    if now > patience and (counts or self._machine is None):
                        raise self._no_device(devices)
                    time.sleep(_POLL_SECONDS)
            finally:
                leases.clear()  # Dask drops a task when its last future goes

    def _submit(self, address: str, function: Any, *args: Any) -> Any:
        resources = {self.key: 1} if self.key else None
        return self._client.submit(
            function, *args, workers=[address], resources=resources, pure=False
        )

    def _meet(self, machine: Machine, address: str) -> None:
        first = self._machine = self._machine or machine
        if machine.processor != first.processor:
            raise BadValueError(
                f"The devices with the key {self.key!r} have different processors: "
                f"{first.processor.name}, and {machine.processor.name} at {address}.",
                remedy="Give each kind of machine a key of its own.",
            )

    def _workers(self) -> dict[str, Any]:
        try:
            if self._client is None:
                self._client = self._dask.Client(
                    self.address, timeout=self.wait, set_as_default=False
                )
            if self._client.status == "running":
                return dict(self._client.scheduler_info(n_workers=-1)["workers"])
        except (OSError, ValueError):
            pass
        raise self._error(
            "the scheduler is unreachable", "Check the address, and `dask scheduler`."
        )

    def _devices(self) -> list[str]:
        workers = self._workers()
        if self.key is None and len(keys := _keys_of(workers)) == 1:
            [self.key] = keys
        elif self.key is None and keys:
            cause = f"The cluster at {self.address} has several kinds of device: {', '.join(keys)}."
            raise BadValueError(cause, remedy="Choose one with key=.")
        return [a for a, each in workers.items() if not self.key or self.key in each["resources"]]

    def _no_device(self, devices: list[str]) -> NoDeviceError:
        if devices:
            problem = f"every device was busy for {self.wait:g} s, of {len(devices)}"
            return self._error(problem, "Try later, or give ClusterRunner a longer wait=.")
        known = ", ".join(_keys_of(self._workers())) or "none"
        start = f"Start one: dask worker {self.address} --resources {self.key or 'cpu'}=1"
        return self._error(f"no worker has that key (the keys are: {known})", start)

    def _error(self, problem: str, advice: str) -> NoDeviceError:
        return NoDeviceError(
            f"There is no device with the key {self.key!r} at {self.address}: {problem}.",
            advice,
            "client.processing() shows each worker's queue, and so does the Dask dashboard.",
        )


def nearest_target(processor: Processor) -> Target:
    """Of the named architectures that a processor can run, the one with the most features."""
    targets = (Target(f"cpu -arch={name}") for name in ARCHITECTURES)
    fitting = [
        each
        for each in targets
        if each.processor.architecture == processor.architecture
        if each.processor.enabled_features <= processor.enabled_features
    ]
    if not fitting:
        cause = f"There is no target for the device's {processor.name} ({processor.triple})."
        raise BadValueError(cause, remedy="Run the tuner on that machine itself.")
    return max(fitting, key=lambda each: len(each.processor.enabled_features))


def _keys_of(workers: dict[str, Any]) -> list[str]:
    return sorted({key for each in workers.values() for key in each["resources"]})


def _why_lost(address: str, lease: Lease) -> str:
    if lease.future.status == "error":
        return f"The device {address} failed: {lease.future.exception()!r}."
    return f"The device {address} was lost."
