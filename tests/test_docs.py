"""The manual's examples run."""

import json
import re
import runpy
from pathlib import Path

import pytest

import bayesel as bs

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = {page.name: re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL) for page in PAGES}
for notebook in sorted((ROOT / "notebooks").glob("*.ipynb")):
    cells = json.loads(notebook.read_text("utf-8"))["cells"]
    EXAMPLES[notebook.name] = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]


@pytest.mark.parametrize("name", [name for name, blocks in EXAMPLES.items() if blocks])
def test_examples_run_without_error_or_warning(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # for the files that they write
    exec(compile("\n".join(EXAMPLES[name]), name, "exec"), {})


def test_quick_start(capsys):
    runpy.run_path(str(ROOT / "docs" / "quickstart.py"))
    assert "'gamma' is the most probable model" in capsys.readouterr().out


def test_every_public_name_is_documented():
    manual = "".join(page.read_text("utf-8") for page in PAGES)
    assert [name for name in bs.__all__ if not re.search(rf"`(bs\.)?{name}\b", manual)] == []
