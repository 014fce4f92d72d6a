"""Trials of the readers of files that are not programs. Each function prepares one trial."""

import csv
import hashlib
import io
import json
import shutil
import struct
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
from support.fuzzing.mutations import mutate_bytes, mutate_json, mutate_json_file, mutate_tokens

import tensorglass as tg

SAMPLES = Path(__file__).parents[2] / "samples"
_PREAMBLE = struct.Struct("<8sIQQ")
_PLOTS = ("kernels", "roofline", "losses", "timeline", "memory", "flame", "latency", "passes")


def _contents(pattern):
    return [path.read_bytes() for path in sorted(SAMPLES.glob(pattern))]


def _written(path, data):
    path.write_bytes(data)
    return path


def with_header(data, change):
    """An executable's bytes, with `change` applied to its JSON and the checksum right again."""
    magic, version, _, length = _PREAMBLE.unpack_from(data)
    end = _PREAMBLE.size + length
    header, blobs = change(data[_PREAMBLE.size : end]), data[end + -end % 64 : -32]
    rest = header + bytes(-(_PREAMBLE.size + len(header)) % 64) + blobs
    body = _PREAMBLE.pack(magic, version, _PREAMBLE.size + len(rest) + 32, len(header)) + rest
    return body + hashlib.sha256(body).digest()


def executables():
    """Whoever can write the checksum can write any code, so no mutant is run."""
    samples = _contents("executable_*.tgx")
    whole = [tg.load(path) for path in SAMPLES.glob("executable_*.tgx")]
    native = {kernel.object_code for each in whole for kernel in each.kernels}

    def trial(random, folder):
        sample, path = random.choice(samples), folder / "model.tgx"
        if random.random() < 0.2:
            damaged = mutate_bytes(sample, random)
            tg.load(_written(path, damaged))
            assert damaged == sample, "Accidental damage went unnoticed."
            return
        changed = with_header(sample, lambda header: mutate_json_file(header, random))
        executable = tg.load(_written(path, changed))
        yield "read"
        assert repr(executable) and executable.as_text() and executable.stats()
        executable.source("llvm")
        executable.save(path)
        assert tg.load(path).as_text() == executable.as_text()
        for kernel in executable.kernels:
            assert all(isinstance(nest.flops, int) for nest in kernel.work)
        on_cpus = all(device.kind == "cpu" for device in executable.devices)
        is_small = all(pool.size + pool.alignment < 2**20 for pool in executable.pools)
        if on_cpus and is_small and native >= {each.object_code for each in executable.kernels}:
            pools = executable.allocate_pools()
            tg.VirtualMachine(executable, executable.devices, threads=1, pools=pools)
            yield "linked"

    return trial


def profiles():
    from tensorglass.runtime.profiling.comparison import compare_profiles
    from tensorglass.workbench.views.profile.plots import chart_of

    [sample] = _contents("profile_v1.json")
    original = tg.profiling.Profile.from_json(sample)

    def trial(random, folder):
        profile = tg.profiling.Profile.from_json(mutate_json_file(sample, random))
        yield "read"
        assert profile.table().encode() and profile._repr_html_().encode()
        assert len(list(csv.reader(io.StringIO(profile.to_csv())))) == len(profile.rows) + 1
        assert json.loads(profile.to_chrome_trace())["otherData"]
        assert tg.profiling.Profile.from_json(profile.to_json()).rows == profile.rows
        compare_profiles(original, profile).table()
        if profile.ceilings:  # Otherwise this machine's would be measured.
            profile.losses().table()
            for kind in _PLOTS:
                with suppress(tg.Error):
                    chart_of(profile, kind, 25)
            if random.random() < 0.01:
                profile.plot(random.choice(_PLOTS)).savefig(io.BytesIO(), format="png", dpi=20)
                yield "drawn"

    return trial


def tuning_logs():
    from tensorglass.compiler.tuning.cost_model import config_features

    weights = {"w": np.ones((16, 32), np.float32)}
    module = tg.parse('@graph\ndef main(x: f32[5, 16]): return x @ const("w")', weights)
    [task] = tg.tuning.extract_tasks(module)
    [sample] = _contents("tuning_*.jsonl")
    lines = [json.loads(line) for line in sample.splitlines()]
    ours = dict(zip(("processor", "workload"), task.key, strict=True), knobs=task.space[1])
    lines = json.loads(json.dumps([lines[1], lines[2] | ours]))

    def trial(random, folder):
        changed = [mutate_json(line, random) if random.random() < 0.6 else line for line in lines]
        data = "".join(f"{json.dumps(line)}\n" for line in changed).encode()
        path = _written(folder / "log", mutate_bytes(data, random) if changed == lines else data)
        records = tg.tuning.load_records(path)
        yield from ["read"] * (len(records) == len(lines))
        for record in records:
            assert repr(record) and record.gflops >= 0 and record.cost > 0
            config_features(record)
        tg.tuning.RandomTuner(task).load_history(records)
        assert tg.tuning.load_records([each.to_json() for each in records]) == records
        if random.random() < 0.05:
            tg.tuning.pick_best(records, path)
            tg.verify(tg.lower(module, records=path))
            yield "applied"

    return trial


def buffer_tables():
    samples = _contents("buffers*.csv")
    samples += [
        b'Title\r\n\r\nID;Size;Lower;Upper;Alignment\r\n"a;b";1 024;0;2;64\r\nc;8,0;1;3;\r\n'
    ]
    odd = ["0", "-1", "1e3", "1,024", "9" * 19, "9" * 99, "٣", "nan", '"', ";", "\t", "total", "\n"]

    def trial(random, folder):
        sample = random.choice(samples)
        tokens = mutate_tokens(sample.decode(), random, odd).encode()
        path = _written(folder / "t.csv", random.choice([tokens, mutate_bytes(sample, random)]))
        offsets = tg.pack_buffers(path, algorithm=random.choice(["greedy_by_size", "best"]))
        assert all(offset >= 0 for offset in offsets)
        yield "read"

    return trial


def reports():

    [sample] = map(json.loads, _contents("report_*.json"))

    def trial(random, folder):
        report = tg.course.Report.from_json(mutate_json(sample, random))
        yield "read"
        assert repr(report).encode() and report._repr_mimebundle_()["text/html"].encode()
        assert tg.course.Report.from_json(json.loads(json.dumps(report.to_json()))) == report
        if random.random() < 0.03:
            report.explore().close()
            yield "explored"

    return trial


def submitted_notebooks():
    import nbformat

    from tensorglass.workbench.course.grading.reading import read_cells
    from tensorglass.workbench.course.grading.record import Record
    from tensorglass.workbench.course.grading.restoring import restore

    def cell(source, name, **roles):
        metadata = {"nbgrader": {"grade_id": name, "schema_version": 3, **roles}, "tags": ["a"]}
        return nbformat.v4.new_code_cell(source, id=name, metadata=metadata)

    teachers = {
        "answer": cell("x = ...", "answer", solution=True),
        "check": cell("assert x == 1", "check", grade=True, locked=True, points=4),
    }
    essay = {"cell_type": "markdown", "source": ["é\n"], "attachments": {"a": {"image/png": "AA"}}}
    [metadata] = map(json.loads, _contents("grading_*.json"))
    sample = json.dumps({"cells": [*teachers.values(), essay], "metadata": metadata}).encode()

    def trial(random, folder):
        data = mutate_json_file(sample, random)
        cells, damage = read_cells(_written(folder / "work.ipynb", data))
        yield from ["read"] * (not damage)
        notebook = restore(cells, teachers, Record("work.ipynb", [damage]))
        assert "assert x == 1" in nbformat.writes(notebook).encode().decode()
        if record := Record.of({"metadata": mutate_json(metadata, random)}):
            assert record.as_cell().source.encode()

    return trial


def torch_exports():
    """A manifest holds the checksums, and most mutants get right ones. None of them is run."""
    import torch
    from torch._subclasses import FakeTensorMode
    from torch.fx.experimental.symbolic_shapes import ShapeEnv

    from tensorglass.compiler.pytorch.stored_graphs import decode_graph

    sample = {path.name: path.read_bytes() for path in sorted(SAMPLES.glob("torch_export_*/*"))}
    tg.load_torch(SAMPLES / "torch_export_v1")

    def trial(random, folder):
        name = random.choice([*sample, "manifest.json", "manifest.json", "graphs.json"])
        mutate = mutate_json_file if name.endswith(".json") else mutate_bytes
        files = sample | {name: mutate(sample[name], random)}
        is_accident = random.random() < 0.15
        if not is_accident:
            files["manifest.json"] = _resealed(files)
        for each, data in files.items():
            _written(folder / each, data)
        module = tg.load_torch(folder)
        assert not is_accident or name == "manifest.json" or files == sample
        yield "read"
        assert repr(module) and module.flavour and module.executables
        with suppress(tg.Error):
            module.choose_build((torch.ones(1, 3),), {})
        with suppress(tg.Error), FakeTensorMode(allow_non_fake_inputs=True, shape_env=ShapeEnv()):
            module(torch.ones(1, 3))  # which makes results of the right types, and runs no code
        stored = (
            np.frombuffer(files[each], np.uint8) for each in ("graphs.json", "parameters.npz")
        )
        tg.verify(decode_graph(*stored, 0))
        if random.random() < 0.02:
            module.to("cpu:1").export(folder / "again")
            shutil.rmtree(folder / "again")
            yield "rebuilt"

    return trial


def _resealed(files):
    with suppress(ValueError):
        if isinstance(manifest := json.loads(files["manifest.json"]), dict):
            manifest.pop("checksums", None)
            files = files | {"manifest.json": json.dumps(manifest, sort_keys=True).encode()}
            checksums = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
            return json.dumps(manifest | {"checksums": checksums}).encode()
    return files["manifest.json"]


def array_files():
    """The .npy and .npz files that the command line takes as inputs and as weights."""
    from tensorglass.workbench.cli.arrays import read_inputs

    text = '@graph\ndef main(x: f32[2, 3]): return x + const("x")'
    vm = tg.VirtualMachine(
        tg.compile(tg.parse("@graph\ndef main(x: f32[n, 3]): return x")), threads=1
    )
    np.save(buffer := io.BytesIO(), np.ones((2, 3), np.float32))
    array = buffer.getvalue()
    odd = ["-1", "0", "9" * 11, "9" * 30, "True", "()", "[]", "O", "U9", "V2", "c8", "M8", "None"]

    def trial(random, folder):
        header = mutate_tokens(array[10:128].decode().rstrip(), random, odd).encode()
        data = random.choice(
            [
                array,
                mutate_bytes(array, random),
                *[array[:10] + header.ljust(118) + array[128:]] * 2,
            ]
        )
        if data == array or random.random() < 0.3:
            method = random.choice([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
            with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
                archive.writestr(zipfile.ZipInfo("x.npy"), data, method)
            data = mutate_bytes(buffer.getvalue(), random) if data == array else buffer.getvalue()
        positional, named = read_inputs([str(_written(folder / "x.npy", data))])
        yield "read"
        with suppress(tg.Error):
            assert str(tg.parse(text, named))
        vm["main"](*positional, **named)
        yield "run"

    return trial
