"""Take the README's screenshot: one convolution of ResNet-50, from the graph down to assembly.

    python docs/screenshot.py [--theme Dark] [--output FILE]

It needs the `dev` extra and Chromium, and fetches the model on first use.
"""

import argparse
import io
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

HERE = Path(__file__).resolve().parent
sys.path += [str(HERE.parent / "tests"), str(HERE.parent / "benchmarks")]

from real_models import MODELS  # noqa: E402
from support.lab import run_cell, run_command, running_lab  # noqa: E402

NOTEBOOK = "resnet.ipynb"
COLUMNS = ("Scheduled loops", "Assembly")
MARKED = ":is(.tg-selected, .tg-related)"

CELL = """import tensorglass as tg
explorer = tg.explore(tg.from_onnx("resnet50/model.onnx"), views=["graph", "loops"])
explorer.step, explorer.selection = "FuseOps", "node_Conv_757"
explorer"""


def arrange(page, theme):
    run_command(page, "apputils:change-theme", theme=f"JupyterLab {theme}")
    page.locator("#jupyterlab-splash").wait_for(state="detached")
    run_command(page, "tensorglass:show-panel")
    explorer = run_cell(page, 0).locator(".tg-workbench")
    explorer.get_by_role("button", name="Show another view beside this").click()
    for column in ["Final", "LLVM"]:
        explorer.get_by_role("button", name=column, exact=True).click()
    explorer.get_by_label("Elements").uncheck()
    loops, assembly = (explorer.get_by_label(name, exact=True) for name in COLUMNS)
    assembly.locator(MARKED).first.wait_for()
    loops.locator(".tg-line", has_text="] * w").first.click(position={"x": 20, "y": 8})
    assembly.locator(".tg-selected").first.wait_for()
    explorer.locator(f".tg-shape{MARKED}").first.wait_for()
    page.mouse.move(0, 0)
    page.wait_for_function("document.getAnimations().length === 0")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--theme", choices=["Light", "Dark"], default="Light")
    parser.add_argument("--output", type=Path, default=HERE / "screenshot.png")
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder, running_lab(Path(folder)) as lab:
        (lab.folder / "resnet50").symlink_to(MODELS["resnet"].fetch().parent)
        lab.write_notebook(NOTEBOOK, [CELL])
        with lab.page(NOTEBOOK, width=1900, height=880, scale=1.25) as page:
            arrange(page, arguments.theme)
            picture = Image.open(io.BytesIO(page.screenshot()))
    # A palette makes the file about a third of the size.
    picture = picture.convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=1)
    picture.save(arguments.output, optimize=True)
    print(f"Wrote {arguments.output}: {arguments.output.stat().st_size // 1000} kB")


if __name__ == "__main__":
    main()
