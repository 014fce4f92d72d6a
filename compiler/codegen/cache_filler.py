"""A second process that runs LLVM on the kernels written so far, while this one writes the rest.

It reports nothing, and only fills the object cache. So if it is slow, or fails, or never starts,
the compiler finds fewer entries there and does that work itself.
"""

import json
import subprocess
import sys
from contextlib import ExitStack, suppress
from dataclasses import asdict
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryDirectory

from tensorglass.compiler.codegen.object_cache import cache_entry, compile_cached
from tensorglass.runtime.core.processor import Processor
from tensorglass.runtime.cpu.llvm_process import python_command
from tensorglass.runtime.cpu.long_compilations import may_take_long
from tensorglass.runtime.cpu.thread_pool import default_thread_count

_FEW_MISSES = 4  # starting a process costs about as much as compiling this many kernels


class CacheFiller(ExitStack):
    """Use it in a `with` block, whose end stops the process."""

    def __init__(self, processor: Processor) -> None:
        super().__init__()
        self._processor = processor
        self._misses = 0
        self._child: subprocess.Popen[bytes] | None = None

    def offer(self, llvm_text: str) -> None:
        with suppress(OSError):
            # A long compilation gets a process of its own, which would outlive this child.
            if cache_entry(llvm_text, self._processor).exists() or may_take_long(llvm_text):
                return
            self._misses += 1
            if self._misses == _FEW_MISSES and default_thread_count() > 1:
                self._start()
            if self._child and self._child.stdin:
                # The text itself would fill the pipe, and make us wait for the child.
                with NamedTemporaryFile(dir=self._folder, delete=False) as file:
                    file.write(llvm_text.encode())
                self._child.stdin.write(f"{Path(file.name).name}\n".encode())

    def _start(self) -> None:
        self._folder = self.enter_context(TemporaryDirectory(ignore_cleanup_errors=True))
        command, environment = python_command(__name__)
        child = subprocess.Popen(
            [*command, self._folder, json.dumps(asdict(self._processor))],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=environment,
        )
        self._child = self.enter_context(child)
        self.callback(child.kill)


if __name__ == "__main__":
    _processor = Processor(**json.loads(sys.argv[2]))
    for _name in sys.stdin:
        compile_cached(Path(sys.argv[1], _name.strip()).read_bytes().decode(), _processor)
