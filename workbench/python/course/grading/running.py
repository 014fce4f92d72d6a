"""Run a submission in a kernel of its own, and carry on when that kernel dies.

A statement that crashes the kernel, or is killed for exceeding a limit, costs what an exception
would have: the rest of its cell. To get there, a new kernel runs the notebook again, and takes the
fatal cell one statement at a time. Every death rules out a statement, so the attempts end.
"""

import ast
import os
from collections import Counter
from math import inf
from typing import Any

from nbclient.exceptions import DeadKernelError
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell
from nbgrader.preprocessors import Execute
from nbgrader.utils import is_grade
from traitlets import Float, Integer

from tensorglass.workbench.course.grading.marks import error_output, settle_marks
from tensorglass.workbench.course.grading.mentions import is_check
from tensorglass.workbench.course.grading.record import Record
from tensorglass.workbench.course.grading.watchdog import Limits, Watchdog
from tensorglass.workbench.views.static import shortened

_OUTPUT_LIMIT = 2_000_000  # characters of each kind of output, for each cell


class _KernelLost(Exception):
    """Its text completes the sentence "The cell ..."."""


class LimitedExecute(Execute):  # type: ignore[misc]
    cpu_seconds = Float(60, min=0, help="Processor time of the kernel, for each cell.", config=True)
    timeout = Integer(
        600, allow_none=True, help="Seconds on the clock, for each cell.", config=True
    )
    memory_mib = Integer(2048, min=1, help="Resident memory of each process.", config=True)

    # A busy server must not cost marks.
    startup_timeout = Integer(300, config=True)
    iopub_timeout = Integer(300, config=True)

    def preprocess(self, nb: NotebookNode, resources: Any) -> tuple[NotebookNode, Any]:
        self.store_widget_state = False  # Feedback has no kernel, so it shows the static views.
        self.record_timing = False
        self.timeout_func = lambda cell: None  # The watchdog keeps the time.
        self._record = Record.of(nb) or Record("", has_work=True)
        self._finished: set[str] = set()  # the ids of the cells that ran to their end
        self._statements_left: dict[int, list[str]] = {}  # of each cell that a kernel died in
        while self._record.has_work:
            try:
                super().preprocess(nb, resources)
                self._watchdog.kill()  # whatever the kernel has left running
                break
            except _KernelLost as loss:
                self.log.warning("A cell %s. Starting a new kernel.", loss)
        settle_marks(nb, self._finished)
        self._record.save_in(nb)
        if self._record.notes:
            nb.cells.insert(0, self._record.as_cell())
        return nb, resources

    def start_new_kernel(self, **options: Any) -> None:
        # An answer may walk through a set of names, and must do so in the same order each time.
        options["env"] = {**options.get("env", os.environ), "PYTHONHASHSEED": "0"}
        super().start_new_kernel(**options)
        seconds = self.timeout if self.timeout and self.timeout > 0 else inf
        limits = Limits(self.cpu_seconds, seconds, self.memory_mib)
        self._watchdog = Watchdog(self.km.provisioner.pid, limits)

    def preprocess_cell(self, cell: NotebookNode, resources: Any, index: int) -> None:
        if index in self._statements_left:
            self._run_statements(index)
        elif cell.cell_type == "code" and not (cell.id in self._finished and is_check(cell.source)):
            try:
                self._run(cell, index)
            except _KernelLost as loss:
                self._give_up(cell, index, str(loss))
                raise
            if cell.execution_count is not None:
                self._finished.add(cell.id)

    def on_cell_executed(self, **details: Any) -> None:
        super().on_cell_executed(**details)
        # After `exit()` a kernel still replies, and would be found dead in the next, innocent cell.
        requests = details["execute_reply"]["content"].get("payload", ())
        if any(request.get("source") == "ask_exit" for request in requests):
            raise DeadKernelError("The kernel was told to exit.")

    def process_message(self, message: dict[str, Any], cell: NotebookNode, index: int) -> Any:
        """Drop endless output, which would fill the grader's memory and not the kernel's."""
        kind = message["msg_type"]
        if kind in ("stream", "display_data"):
            if self._output_sizes[kind] > _OUTPUT_LIMIT:
                return None
            self._output_sizes[kind] += len(str(message["content"]))
        return super().process_message(message, cell, index)

    def _run(self, cell: NotebookNode, index: int) -> None:
        self._output_sizes: Counter[str] = Counter()
        try:
            with self._watchdog:
                self.execute_cell(cell, index)
            if not self._watchdog.cause:
                return
        except DeadKernelError:
            pass
        self._watchdog.kill()
        raise _KernelLost(self._watchdog.cause or "ended the kernel")

    def _run_statements(self, index: int) -> None:
        cell, statements = self.nb.cells[index], self._statements_left[index]
        for number, statement in enumerate(statements):
            try:
                self._run(new_code_cell(statement), index)  # type: ignore[no-untyped-call]
            except _KernelLost:
                del statements[number:]
                raise
            finally:
                self.nb.cells[index] = cell  # nbclient has put the statement in its place

    def _give_up(self, cell: NotebookNode, index: int, cause: str) -> None:
        self._finished.discard(cell.id)
        # Wherever the cell died, its last statement did not finish.
        self._statements_left[index] = [] if is_grade(cell) else _statements(cell.source)[:-1]
        first_line = shortened(cell.source.strip().partition("\n")[0], 50)
        self._record.notes.append(f"The cell that begins `{first_line}` {cause}.")
        cell.outputs = [error_output("Stopped", f"This cell {cause}.")]


def _statements(source: str) -> list[str]:
    """The top-level statements, in their own text: `@tg.graph` reads its function's source."""
    from IPython.core.inputtransformer2 import TransformerManager

    python = TransformerManager().transform_cell(source)  # type: ignore[no-untyped-call]
    try:
        body = ast.parse(python).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []
    lines = python.split("\n")
    ends = sorted({statement.end_lineno or 0 for statement in body})
    return ["\n".join(lines[start:end]) for start, end in zip([0, *ends], ends, strict=False)]
