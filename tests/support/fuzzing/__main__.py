"""Fuzz the readers, and print what was found as JSON.

cd tests
python -m support.fuzzing profile:5000 ir:5000    # the seeds from 0 to 4,999
python -m support.fuzzing ir:812:813              # only the seed 812
"""

import json
import sys
from functools import partial

from support.fuzzing import files, programs
from support.fuzzing.harness import fuzz

READERS = {
    "ir": programs.ir_texts,
    "kernels": programs.kernel_texts,
    "onnx": programs.onnx_files,
    "onnx_node_tests": partial(programs.onnx_files, every_operator=True),
    "executable": files.executables,
    "profile": files.profiles,
    "tuning": files.tuning_logs,
    "buffers": files.buffer_tables,
    "report": files.reports,
    "notebook": files.submitted_notebooks,
    "arrays": files.array_files,
    "torch_export": files.torch_exports,
}

if __name__ == "__main__":
    found = {}
    for name, *limits in (argument.split(":") for argument in sys.argv[1:]):
        found[name] = vars(fuzz(READERS[name](), range(*map(int, limits))))
    print(json.dumps(found, indent=1))
