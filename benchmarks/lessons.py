"""The time and memory of each lesson on one core, offline, with an empty cache. Needs Linux.

python benchmarks/lessons.py [NOTEBOOK ...]

By default it runs every lesson, in both versions, and every how-to.
"""

import argparse
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat
import psutil
from nbclient import NotebookClient

NOTEBOOKS = Path(__file__).resolve().parents[1] / "notebooks"
SOURCES = sorted(NOTEBOOKS.glob("source/[!.]*/*.ipynb"))
STUDENT_VERSIONS = sorted(NOTEBOOKS.glob("student/*.ipynb"))
HOW_TOS = sorted(NOTEBOOKS.glob("howto/*.ipynb"))

TARGET_SECONDS = 120
TARGET_BYTES = 2 * 10**9
SAMPLE_SECONDS = 0.02

# The kernel's first cell. It leaves no name behind for the notebook to lean on.
GO_OFFLINE = """
def go_offline():
    import os
    import socket

    def only_locally(function, host_of):
        def guarded(*arguments, **options):
            host = host_of(*arguments, **options)
            if host not in (None, "localhost", "127.0.0.1", "::1"):
                raise RuntimeError(f"This notebook must run offline, but it asks for {host}.")
            return function(*arguments, **options)

        return guarded

    def peer(connection, address):
        return address[0] if isinstance(address, tuple) else None

    socket.getaddrinfo = only_locally(socket.getaddrinfo, lambda host, *_, **__: host)
    socket.socket.connect = only_locally(socket.socket.connect, peer)
    # Or a model that this machine has downloaded before would be found.
    os.environ["HF_HUB_CACHE"] = os.path.abspath("no models")

go_offline()
del go_offline
"""


def run_offline(cells: list[nbformat.NotebookNode], folder: Path, **environment: str) -> None:
    """Run the cells in a new kernel, which fills in their outputs. An exception is raised here."""
    notebook = nbformat.v4.new_notebook()
    notebook.cells = [nbformat.v4.new_code_cell(GO_OFFLINE), *cells]
    client = NotebookClient(
        notebook,
        timeout=900,
        resources={"metadata": {"path": folder}},
        force_raise_errors=True,
        store_widget_state=False,
    )
    client.execute(env=os.environ | environment)


def run_on_one_core(path: Path) -> float:
    # This pins only the calling thread, and the processes that it starts. The sampler stays free.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    cells = nbformat.read(path, as_version=4).cells
    with TemporaryDirectory() as folder, TemporaryDirectory() as cache:
        start = time.perf_counter()
        run_offline(cells, Path(folder), TENSORGLASS_CACHE=cache)
        return time.perf_counter() - start


def bytes_of_descendants() -> int:
    """An upper bound: a page that several processes share counts once for each of them."""
    total = 0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total


def measure(path: Path) -> tuple[float, int]:
    """The seconds, the kernel's start included, and the most bytes that any sample saw."""
    peak = 0
    with ThreadPoolExecutor(1) as thread:
        run = thread.submit(run_on_one_core, path)
        while wait([run], SAMPLE_SECONDS).not_done:
            peak = max(peak, bytes_of_descendants())
    return run.result(), peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    everything = [*SOURCES, *STUDENT_VERSIONS, *HOW_TOS]
    parser.add_argument("notebooks", nargs="*", type=Path, default=everything)
    print("| Notebook | Seconds | Peak MB |\n|---|---|---|")
    over = []
    for path in parser.parse_args().notebooks:
        name = os.path.relpath(path, NOTEBOOKS)
        seconds, peak = measure(path)
        print(f"| {name} | {seconds:.1f} | {peak / 1e6:,.0f} |", flush=True)
        if seconds > TARGET_SECONDS or peak > TARGET_BYTES:
            over.append(name)
    if over:
        sys.exit(f"Over {TARGET_SECONDS} s or {TARGET_BYTES / 1e9:.0f} GB: {', '.join(over)}")


if __name__ == "__main__":
    main()
