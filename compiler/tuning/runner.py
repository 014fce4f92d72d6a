"""The runner: has candidates checked and timed, one at a time, in a process of its own."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import inf

from tensorglass.compiler.driver.processes import Process
from tensorglass.compiler.records.record import Key, Result
from tensorglass.compiler.target import Targets
from tensorglass.compiler.tuning.builder import Built
from tensorglass.compiler.tuning.checks import require_count, require_positive
from tensorglass.compiler.tuning.inputs import Problem
from tensorglass.compiler.tuning.measuring import Job, measure_in
from tensorglass.compiler.tuning.resource import Resource
from tensorglass.compiler.tuning.shipping import Parcel
from tensorglass.compiler.tuning.tasks import Task
from tensorglass.runtime.core.closeness import TOLERANCE
from tensorglass.runtime.core.devices import cuda
from tensorglass.runtime.core.errors import BadValueError
from tensorglass.runtime.core.processor import why_host_cannot_run
from tensorglass.runtime.cuda.discovery import find_card
from tensorglass.runtime.vm.options import thread_count
from tensorglass.runtime.vm.timing import make_timer

_HOPELESS_RATIO = 3  # to the best so far
_HOPELESS_SECONDS = 0.005  # repeating a quicker call costs little


class Runner(Resource):
    """Checks and times candidates, one at a time, in another process.

    A trial is `repeat` times `number` calls, or more if they take under `min_repeat_ms`.
    """

    def __init__(
        self,
        *,
        number: int = 4,
        repeat: int = 3,
        min_repeat_ms: float = 0,
        timeout: float = 10,
        check_correctness: bool = True,
        tolerance: float = TOLERANCE,
        threads: int | None = None,
    ) -> None:
        make_timer(print, number, repeat, min_repeat_ms, print)  # checks them
        require_positive("timeout", timeout)
        require_positive("tolerance", tolerance)
        if threads is not None:
            require_count("threads", threads)
        self.number, self.repeat, self.min_repeat_ms = number, repeat, min_repeat_ms
        self.timeout, self.threads = timeout, threads
        self.tolerance = tolerance if check_correctness else None
        self._process = Process()
        self._fastest: dict[Key, float] = {}
        self._problems: dict[int, tuple[Task, Parcel]] = {}

    def targets_for(self, targets: Targets) -> Targets:
        """What to build for, when the user has asked for these. Raises if nothing can run it."""
        if reason := why_host_cannot_run(targets.host.processor):
            raise BadValueError(
                f"Code for {targets.host.description!r} cannot be measured here: {reason}.",
                remedy="Pass executor=, with a Dask worker on such a machine.",
            )
        if any(each.kind == cuda.name for each in targets.given):
            find_card(cuda(0))  # raises now what every trial would
        return targets

    def thread_count(self) -> int:
        return thread_count(self.threads)

    def run(self, task: Task, candidates: Sequence[Built]) -> Iterator[tuple[int, Result]]:
        """Yield the position and the result of each candidate, as soon as it is known."""

        def job_for(built: Built) -> Job:
            slow = max(_HOPELESS_RATIO * self._fastest.get(task.key, inf), _HOPELESS_SECONDS)
            return replace(self._job(task, [built]), hopeless=slow)

        for position, [result] in self._measure(map(job_for, candidates)):
            self._fastest[task.key] = min(result.cost, self._fastest.get(task.key, inf))
            yield position, result

    def race(self, task: Task, candidates: Sequence[Built], rounds: int) -> list[Result]:
        """Time the candidates in turns, on one device, so that they meet the same noise."""
        turns = rounds * len(candidates)
        timeout = self.timeout * max(1, turns / self.repeat)
        job = replace(self._job(task, candidates), number=1, min_repeat_ms=1, repeat=rounds)
        [(_, results)] = self._measure(iter([replace(job, timeout=timeout)]))
        return results

    def close(self) -> None:
        """End the worker process. It starts again if it is needed."""
        self._process.stop()
        self._problems.clear()

    def _measure(self, jobs: Iterator[Job]) -> Iterator[tuple[int, list[Result]]]:
        with self:
            for position, job in enumerate(jobs):
                try:
                    results = measure_in(self._process, job)
                except BaseException:  # an interrupt leaves it in the middle of a candidate
                    self._process.stop()
                    raise
                yield position, results

    def _job(self, task: Task, candidates: Sequence[Built]) -> Job:
        if id(task) not in self._problems:  # packed once, as the device knows it by its bytes
            constants = task.tunable.constants if task.tunable else ()
            kernel = replace(task.kernel, target="")
            problem = Problem(kernel, task.sizes, task.reference, constants, task.model_bytes)
            what = f"The reference of {task.name}"
            self._problems[id(task)] = task, Parcel.of(problem, task.targets, what)
        timing = self.number, self.repeat, self.min_repeat_ms
        parcel = self._problems[id(task)][1]
        return Job(parcel, candidates, *timing, self.threads, self.tolerance, self.timeout)
