"""Run notebooks and store their outputs: `uv run notebooks/refresh.py [NOTEBOOK ...]`, by default all of them."""

import base64
import io
import os
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from PIL import Image

NOTEBOOKS = sorted(Path(__file__).parent.glob("*.ipynb"))


def executed(path: Path) -> nbformat.NotebookNode:
    """The notebook after a run in a new kernel and an empty folder."""
    notebook = nbformat.read(path, as_version=4)
    environment = os.environ | {"MPLBACKEND": "inline"}
    with tempfile.TemporaryDirectory() as folder:
        client = NotebookClient(notebook, timeout=600, record_timing=False, coalesce_streams=True)
        client.execute(cwd=folder, env=environment)
    for cell in notebook.cells:
        if "outputs" in cell:  # a finished progress bar leaves only blanks
            cell.outputs = [output for output in cell.outputs if output.get("text", "kept").strip()]
    return notebook


def with_palette(encoded: str) -> str:
    """The same PNG in a third of the bytes."""
    picture, buffer = Image.open(io.BytesIO(base64.b64decode(encoded))), io.BytesIO()
    picture.convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE).save(buffer, "png", optimize=True)
    return base64.b64encode(buffer.getvalue()).decode()


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:] or NOTEBOOKS):
        notebook = executed(path)
        for data in (output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])):
            if "image/png" in data:
                data["image/png"] = with_palette(data["image/png"])
        nbformat.write(notebook, path)
