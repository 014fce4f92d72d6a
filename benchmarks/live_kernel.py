"""A real Jupyter kernel, driven as a notebook's page drives it, and watched from outside."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil
from jupyter_client.manager import start_new_kernel

Message = dict[str, Any]

PATIENCE = 120  # seconds, for anything that should take a moment


class Usage(NamedTuple):
    megabytes: float
    mappings: int
    threads: int
    children: int
    handles: int


class LiveKernel:
    def __init__(self, manager: Any, client: Any) -> None:
        self.manager, self.client = manager, client
        self.process = psutil.Process(manager.provisioner.pid)

    def run(self, code: str, seconds: float = PATIENCE) -> list[Message]:
        """Run a cell that must succeed, and return all that it sent."""
        messages = list(self._answers_to(self._execute(code), seconds))
        if error := _error_among(messages):
            raise RuntimeError("\n".join(error["traceback"]))
        return messages

    def printed(self, code: str) -> str:
        return "".join(m["content"]["text"] for m in self.run(code) if m["msg_type"] == "stream")

    def send(self, comm_id: str, content: Message) -> list[Message]:
        """Say something to a widget, as its front end does. Return what the widget says."""
        data = {"method": "custom", "content": content}
        request = self.client.session.msg("comm_msg", {"comm_id": comm_id, "data": data})
        self.client.shell_channel.send(request)
        answers = self._answers_to(request["header"]["msg_id"], PATIENCE)
        said = [each["content"]["data"] for each in answers if each["msg_type"] == "comm_msg"]
        return [each["content"] for each in said if each["method"] == "custom"]

    def interrupt(self, code: str, after: float) -> tuple[str, float, float]:
        """Send SIGINT once a cell has worked so many seconds.

        Return its error, the wait until it ends, and the processor time in that wait.
        """
        goal = self._seconds_worked() + after
        request, deadline = self._execute(code), time.monotonic() + PATIENCE
        while self._seconds_worked() < goal and time.monotonic() < deadline:
            time.sleep(0.05)
        pressed, worked = time.monotonic(), self._seconds_worked()
        self.manager.interrupt_kernel()
        error = _error_among(list(self._answers_to(request, PATIENCE)))
        name = error["ename"] if error else "no error"
        return name, time.monotonic() - pressed, self._seconds_worked() - worked

    def usage(self) -> Usage:
        self.run("import gc; gc.collect();")
        process = self.process
        return Usage(
            round(process.memory_info().rss / 2**20, 1),
            Path(f"/proc/{process.pid}/maps").read_text().count("\n"),
            process.num_threads(),
            len(process.children(recursive=True)),
            process.num_fds(),
        )

    def _execute(self, code: str) -> str:
        return str(self.client.execute(code, stop_on_error=False))

    def _seconds_worked(self) -> float:
        """Processor time, so that a busy machine does not change where an interrupt lands."""
        seconds = 0.0
        for process in (self.process, *self.process.children(recursive=True)):
            with suppress(psutil.Error):
                seconds += sum(process.cpu_times()[:4])
        return seconds

    def _answers_to(self, request: str, seconds: float) -> Iterator[Message]:
        while True:
            message = self.client.get_iopub_msg(timeout=seconds)
            if message["parent_header"].get("msg_id") == request:
                if message["content"].get("execution_state") == "idle":
                    return
                yield message


def _error_among(messages: list[Message]) -> Message | None:
    return next((each["content"] for each in messages if each["msg_type"] == "error"), None)


@contextmanager
def live_kernel(folder: Path) -> Iterator[LiveKernel]:
    """It works in `folder`, and can import the modules beside this one."""
    manager, client = start_new_kernel(startup_timeout=PATIENCE, cwd=str(folder))
    try:
        kernel = LiveKernel(manager, client)
        kernel.run(
            "import sys\n"
            f"sys.path.append({str(Path(__file__).resolve().parent)!r})\n"
            "import numpy as np, tensorglass as tg"
        )
        yield kernel
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
