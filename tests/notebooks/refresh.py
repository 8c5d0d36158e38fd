"""Runs the notebooks, or those named, and stores their results in them."""

import base64
import sys
from pathlib import Path

import nbformat

from tests.browser.lab import chromium
from tests.notebooks.running import NOTEBOOKS, execute, outputs, read


def make_portable(output, page):
    """Leave only what shows with no kernel, in a notebook that its reader has not yet trusted."""
    data = output.get("data", {})
    data.pop("application/vnd.jupyter.widget-view+json", None)
    if svg := data.pop("image/svg+xml", None):
        page.set_content(svg)
        picture = page.locator("svg")
        data["image/png"] = base64.b64encode(picture.screenshot()).decode()
        output.metadata["image/png"] = {"width": round(picture.bounding_box()["width"])}


def refresh(path):
    notebook = execute(read(path))
    with chromium() as browser:
        page = browser.new_page(device_scale_factor=1.5)
        for output in outputs(notebook):
            make_portable(output, page)
    nbformat.write(notebook, path)


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:] or NOTEBOOKS):
        refresh(path)
