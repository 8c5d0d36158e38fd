"""Drives a real JupyterLab, served on loopback, in headless Chromium."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

import nbformat
from playwright.sync_api import expect, sync_playwright

PATIENCE_MS = 60_000
KERNEL = "jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"
SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "notebook-extension/tracker": {"windowingMode": "none"},
}


@contextmanager
def chromium():
    path = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert path, "Install Chromium, or set CHROMIUM to its path."
    expect.set_options(timeout=PATIENCE_MS)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=path) as browser,
    ):
        yield browser


@contextmanager
def server(folder):
    """Serve a folder with none of the user's own settings, and give the address and the token."""
    home, token = folder / ".home", secrets.token_hex()
    for name, values in SETTINGS.items():
        path = home / "settings" / "@jupyterlab" / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    places = {
        "JUPYTER_CONFIG_DIR": "config",
        "JUPYTER_DATA_DIR": "data",
        "JUPYTER_RUNTIME_DIR": "runtime",
        "JUPYTERLAB_SETTINGS_DIR": "settings",
        "JUPYTERLAB_WORKSPACES_DIR": "workspaces",
        "IPYTHONDIR": "ipython",
    }
    environment = {name: str(home / place) for name, place in places.items()}
    command = [
        *(sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root"),
        *("--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"),
        *("--LabApp.extension_manager=readonly", "--log-level=ERROR"),
    ]
    with subprocess.Popen(
        command, cwd=folder, env={**os.environ, **environment, "JUPYTER_TOKEN": token}
    ) as process:
        try:
            deadline = time.monotonic() + PATIENCE_MS / 1000
            # The page that opens the server is written after the file that describes it.
            while not list(home.glob("runtime/jpserver-*-open.html")):
                assert process.poll() is None, "JupyterLab has exited."
                assert time.monotonic() < deadline, "JupyterLab has not started."
                time.sleep(0.05)
            [described] = home.glob("runtime/jpserver-*.json")
            yield json.loads(described.read_text())["url"], token
        finally:
            process.terminate()


class Lab:
    """One notebook at a time in a browser's page.

    Attributes:
        errors: The exceptions that the widget's script has thrown.
    """

    def __init__(self, page, folder, url, token):
        self.page, self._folder, self._url, self._token = page, folder, url, token
        self.errors = []
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda e: "blob:" in (e.stack or "") and self.errors.append(e))

    def open(self, notebook):
        self._name = name = f"{secrets.token_hex(4)}.ipynb"
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
        nbformat.write(notebook, self._folder / name)
        if self.page.url == "about:blank":
            self.load()
        else:  # which is many times quicker
            self.command("docmanager:open", path=name)
            self._wait_for_kernel()

    def load(self):
        """Load the page, or load it again."""
        self.page.goto(f"{self._url}doc/tree/{self._name}?token={self._token}&reset")
        self._wait_for_kernel()

    def tell_kernel(self, verb):
        self.page.evaluate(f"{KERNEL}.{verb}()")

    def open_cells(self, *sources):
        self.open(nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources))))

    def cell(self, index):
        return self.page.locator(".jp-Notebook .jp-Cell").nth(index)

    def output(self, index):
        return self.cell(index).locator(".jp-OutputArea")

    def start(self, index):
        """Run a cell, without waiting for its end."""
        self._select(index)
        self.page.evaluate("void jupyterapp.commands.execute('notebook:run-cell')")

    def run(self, index):
        self._select(index)
        self.command("notebook:run-cell")
        return self.output(index)

    def delete(self, index):
        self._select(index)
        self.command("notebook:delete-cell")

    def command(self, name, **arguments):
        script = "async ([name, args]) => { await jupyterapp.commands.execute(name, args) }"
        self.page.evaluate(script, [name, arguments])

    def use_theme(self, shade):
        self.command("apputils:change-theme", theme=f"JupyterLab {shade}")
        expect(self.page.locator("body")).to_have_attribute(
            "data-jp-theme-name", f"JupyterLab {shade}"
        )
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)

    def saved(self):
        self.page.evaluate("jupyterapp.shell.currentWidget.context.save()")
        return nbformat.read(self._folder / self._name, as_version=4)

    def close(self):
        """Close the notebook and end its kernel. The page can then open another."""
        self.page.evaluate("window.jupyterapp?.shell.currentWidget?.dispose()")
        self.page.evaluate("window.jupyterapp?.serviceManager.sessions.shutdownAll()")

    def _wait_for_kernel(self):
        self.page.wait_for_function(f"window.{KERNEL}?.status === 'idle'")

    def _select(self, index):
        self.page.evaluate(
            "index => { jupyterapp.shell.currentWidget.content.activeCellIndex = index }", index
        )
