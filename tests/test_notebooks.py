"""The notebooks run in a real kernel, and are stored with clean outputs."""

import re
from pathlib import Path

import nbformat
import pytest
from refresh import NOTEBOOKS, executed

README = (Path(__file__).parents[1] / "README.md").read_text("utf-8")


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def pictures(notebook):
    return [sum("image/png" in output.get("data", {}) for output in cell.get("outputs", [])) for cell in notebook.cells]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_runs_without_a_warning_and_shows_each_plot_once(path):
    notebook = executed(path)
    assert [output.text for output in outputs(notebook) if "BayeselWarning" in output.get("text", "")] == []
    assert pictures(notebook) == pictures(nbformat.read(path, as_version=4))
    assert max(pictures(notebook)) == 1


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_stored_notebook_is_listed_small_and_clean(path):
    notebook = nbformat.read(path, as_version=4)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    assert f"(notebooks/{path.name})" in README
    assert path.stat().st_size < 200_000
    text = "".join(output.get("text") or output["data"]["text/plain"] for output in outputs(notebook))
    assert not re.search(r"Warning|\r|%\||\.py\b| at 0x", text)
