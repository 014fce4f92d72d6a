"""Text reads the same however an editor or a spreadsheet has saved it, and by every way in."""

import unicodedata
import warnings
from pathlib import Path

import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import tensorglass as tg
from tensorglass.compiler.driver.editing import changed_functions
from tensorglass.compiler.packing.problem import Buffer
from tensorglass.compiler.packing.table import read_buffers
from tensorglass.workbench.cli import main
from tensorglass.workbench.extension.files import open_file

PROGRAM = """\
# tensorglass IR 1
# Écrit à la main
@kernel
def carré(côté: f32[é], aire: Out[f32[é]]):
    for índice in range(é):
        aire[índice] = côté[índice] * côté[índice]

@graph
def main(entrée: f32[é]):
    décalé = add(entrée, const("biais é"))  # à décaler
    return carré(décalé)
"""
WEIGHTS = {"biais é": np.array(1, np.float32)}
X, EXPECTED = np.float32([1, 2, 3]), [4, 9, 16]

LOG = """\
{"version": 1, "target": "cpu", "processor": "é", "workload": ["größe", 8], "knobs": {"à": [2, 4]},\
 "result": {"costs": [0.5], "message": "one\u2028line\x85still"}}
{"version": 1.0, "target": "cpu", "processor": "é", "workload": ["größe", 4], "knobs": {},\
 "threads": 2.0, "result": {"costs": [1, 3]}}
"""
TABLE = "id, lower, upper, size\nentrée, 0, 2, 4096\nmémoire vive, 1, 3, 300\n"

VARIANTS = {
    "plain": lambda text: text,
    "bom": lambda text: f"\ufeff{text}",
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "tabs": lambda text: text.replace("    ", "\t").replace(", ", ",\t").replace(": ", ":\t"),
    "blank lines": lambda text: "\n \n" + text.replace("\n", " \t\n\n  \n"),
    "no last newline": str.rstrip,
}
variants = pytest.mark.parametrize("variant", VARIANTS)
saved_variants = pytest.mark.parametrize("variant", [*VARIANTS, "utf-16"])


@pytest.fixture
def save(tmp_path):
    def saved(name, text, variant="plain"):
        path = tmp_path / "mon dossier à moi" / name
        path.parent.mkdir(exist_ok=True)
        is_utf16 = variant == "utf-16"
        changed = VARIANTS["crlf" if is_utf16 else variant](text)
        path.write_bytes(changed.encode("utf-16" if is_utf16 else "utf-8"))
        return path

    return saved


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    config = Config(HistoryManager={"enabled": False})
    folder = str(tmp_path_factory.mktemp("ipython"))
    shell = InteractiveShell(config=config, ipython_dir=folder, user_ns={"weights": WEIGHTS})
    shell.extension_manager.load_extension("tensorglass")
    shell.restore_sys_module_state()
    return shell


@variants
def test_ir_in_a_string_a_cell_and_the_editor(variant, shell):
    text, plain = VARIANTS[variant](PROGRAM), tg.parse(PROGRAM, WEIGHTS)
    shell.user_ns.pop("mod", None)
    shell.run_cell(f"%%tensorglass -q -c weights\n{text}", store_history=True).raise_error()
    for module in (tg.parse(text, WEIGHTS), shell.user_ns["mod"]):
        assert str(module) == str(plain)
        assert tg.interpret(module, entrée=X).tolist() == EXPECTED
    assert changed_functions(text, plain) == []


def test_accents_may_be_separate_characters_as_on_macos():
    text = unicodedata.normalize("NFD", PROGRAM.replace("biais é", "biais"))
    assert tg.interpret(tg.parse(text, {"biais": np.float32(1)}), entrée=X).tolist() == EXPECTED


@variants
def test_an_error_points_at_the_same_word(variant):
    text = VARIANTS[variant](PROGRAM.replace("carré(décalé)", "carré(égaré)"))
    with pytest.raises(tg.DiagnosticError, match="Unknown name égaré") as caught:
        tg.parse(text, WEIGHTS)
    span = caught.value.span
    assert text.splitlines()[span.line - 1][span.column : span.end_column] == "égaré"


@saved_variants
def test_an_ir_file_on_the_command_line_and_in_jupyterlab(variant, save):
    path = save("modèle 1.tgir", PROGRAM, variant)
    weights, x, built, out = (path.with_suffix(s) for s in (".npz", ".npy", ".tgx", ".out.npz"))
    np.savez(weights, **WEIGHTS)
    np.save(x, X)
    assert main(["compile", str(path), "--weights", str(weights), "-o", str(built)]) == 0
    assert main(["run", str(built), "--input", f"entrée={x}", "-o", str(out)]) == 0
    with np.load(out) as results:
        assert [each.tolist() for each in results.values()] == [EXPECTED]
    opened = open_file(path).session.trace(0).executable
    assert tg.VirtualMachine(opened)["main"](X).tolist() == EXPECTED


@saved_variants
def test_a_tuning_log(variant, save):
    with warnings.catch_warnings(action="error"):
        first, second = tg.tuning.load_records(save("réglage 1.jsonl", LOG, variant))
    assert (first.key, first.knobs, first.cost) == (("é", ("größe", 8)), {"à": (2, 4)}, 0.5)
    assert first.result.message == "one\u2028line\x85still"
    assert (second.threads, second.cost) == (2, 2)


@saved_variants
def test_a_profile(variant, save):
    text = (Path(__file__).parents[1] / "samples" / "profile_v1.json").read_text("utf-8")
    # JSON allows no tab within a string, so the shapes lose their spaces.
    text = text.replace('"multiply"', '"multiplié"').replace("], f32", "],f32")
    path = save("profil é.json", text, variant)
    row = tg.profiling.Profile.from_json(path.read_bytes()).rows[4]
    assert (row.name, row.duration_us) == ("multiplié", 0.261)


@saved_variants
@pytest.mark.parametrize(
    "table",
    [
        TABLE,
        TABLE.replace(",", ";"),
        TABLE.replace(", ", "\t"),
        TABLE.replace("id, lower, upper, size", "ID, Lower, UPPER, Size"),
        f"Mémoire du modèle, 2 tampons\n{TABLE}",
    ],
    ids=["commas", "semicolons", "tabs", "letter case", "title"],
)
def test_buffers(table, variant, save):
    path = save("tampons é.csv", table, variant)
    assert read_buffers(path) == [Buffer("entrée", 4096, 0, 2), Buffer("mémoire vive", 300, 1, 3)]


def test_another_encoding_is_never_misread(save):
    path = save("latin", "")
    path.write_bytes(TABLE.encode("latin-1"))
    with pytest.raises(tg.Error, match=r"(?s)not UTF-8.*line 2"):
        tg.pack_buffers(path)
    path.write_bytes(LOG.splitlines()[-1].encode("latin-1"))
    with pytest.warns(tg.tuning.TuningWarning, match="line 1, is skipped. It is not UTF-8"):
        assert tg.tuning.load_records(path) == []
