"""A run in Chrome's trace event format: a process for each device, with its calls and threads."""

import json
from collections.abc import Sequence
from typing import Any

from tensorglass.runtime.profiling.rows import Row

_VERSION = 1
_CALLS = 1  # the track of the calls. Those of the threads follow it.


def chrome_trace(function: str, rows: Sequence[Row]) -> str:
    events: list[dict[str, Any]] = []
    processes = {device: n for n, device in enumerate(dict.fromkeys(r.device for r in rows), 1)}
    threads = max((len(row.busy_us) for row in rows), default=0)
    tracks = ["calls", *(f"thread {number}, busy" for number in range(threads))]
    for device, pid in processes.items():
        events.append({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": device}})
        for tid, track in enumerate(tracks, _CALLS):
            naming = {"ph": "M", "name": "thread_name", "pid": pid, "tid": tid}
            events.append(naming | {"args": {"name": track}})
    end, held = 0, None
    for row in (row for row in rows if row.duration_us):
        # In whole nanoseconds, because a viewer drops slices that overlap by a rounding error.
        start = max(round(1000 * row.start_us), end)
        end = start + round(1000 * row.duration_us)
        call = {"ph": "X", "name": row.name, "cat": row.kind, "pid": processes[row.device]}
        call["ts"] = start / 1000
        details = {
            "origins": row.origins,
            "module": "/".join(row.scope),
            "shapes": row.shapes,
            "flops": row.flops,
            "executed_flops": row.executed_flops,
            "modelled_bytes": row.bytes,
        }
        events.append(call | {"tid": _CALLS, "dur": (end - start) / 1000, "args": details})
        for tid, busy_us in enumerate(row.busy_us, _CALLS + 1):
            if busy := min(round(1000 * busy_us), end - start):
                events.append(call | {"tid": tid, "dur": busy / 1000})
        if row.allocated_bytes != held:
            held = row.allocated_bytes
            counter = {"ph": "C", "name": "allocated", "pid": 1, "ts": start / 1000}
            events.append(counter | {"args": {"bytes": held}})
    about = {"format": "tensorglass-chrome-trace", "version": _VERSION, "function": function}
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ns", "otherData": about})
