"""Check a range of seeds. In the folder tests: python -m support.random_graphs FIRST STOP"""

import gc
import sys

import onnx
from support.random_graphs.comparison import check_graph, failures_among
from support.random_graphs.generator import random_graph

first, stop = map(int, sys.argv[1:])
check_graph(0)  # Each child would otherwise import the compiler anew.
gc.freeze()
failed = 0
for start in range(first, stop, 100):
    end = min(start + 100, stop)
    for seed, report in failures_among(range(start, end)):
        failed += 1
        print(f"Seed {seed}:", onnx.printer.to_text(random_graph(seed).model), report, sep="\n")
    print(f"Up to {end}: {failed} failed.", flush=True)
sys.exit(bool(failed))
