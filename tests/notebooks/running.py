"""Runs notebooks in real kernels."""

import tempfile

import nbformat
from nbclient import NotebookClient

from tests.support import ROOT

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))


def read(path):
    return nbformat.read(path, as_version=4)


def execute(notebook):
    """Run every cell in an empty folder, and raise if one fails."""
    with tempfile.TemporaryDirectory() as folder:
        client = NotebookClient(
            notebook, timeout=180, store_widget_state=False, record_timing=False
        )
        return client.execute(cwd=folder)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]
