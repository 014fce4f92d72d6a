import re
import runpy
from pathlib import Path


def test_the_examples_of_the_manual_run(tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "language.md").read_text(encoding="utf-8")
    examples = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    script = tmp_path / "examples.py"
    script.write_text("\n".join(examples), encoding="utf-8")
    assert {"module", "model", "rotate"} <= runpy.run_path(str(script)).keys()
