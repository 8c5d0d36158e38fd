"""The package as users get it: outside the checkout, and with no extras."""

import json
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.adapters.cli.commands import BINANCE
from tests.support import ROOT, real_data

pytestmark = [pytest.mark.install, pytest.mark.timeout(600)]


def call(*command, cwd):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A repository of the working tree's sources, without the leftovers of earlier builds."""
    copy = tmp_path_factory.mktemp("repository")
    for folder in ("streamtable", "adapters"):
        skipped = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / folder, copy / folder, symlinks=True, ignore=skipped)
    for file in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / file, copy)
    call("git", "init", "-q", cwd=copy)
    call("git", "add", ".", cwd=copy)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    call("git", *author, "commit", "-q", "--no-gpg-sign", "-m", "Sources", cwd=copy)
    return copy


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    built = tmp_path_factory.mktemp("dist")
    # With no flag, the wheel is built from the source distribution, which tests both.
    call(sys.executable, "-m", "build", "--outdir", built, cwd=repository)
    [path] = built.glob("*.whl")
    return path


def test_the_wheel_has_every_source_and_data_file_and_nothing_else(repository, wheel):
    sources = set(call("git", "ls-files", "streamtable", "adapters", cwd=repository).split())
    sources.remove("streamtable/adapters")  # the link
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert packed == {f"streamtable/{name.removeprefix('streamtable/')}" for name in sources}


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_demo_runs_on_the_recording_with_no_extras(origin, repository, wheel, tmp_path):
    recording = real_data(BINANCE)
    call(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=tmp_path)
    requirement = wheel if origin == "wheel" else f"git+{repository.as_uri()}"
    pip = (sys.executable, "-m", "pip", "--python", "venv/bin/python", "install", "--no-compile")
    call(*pip, requirement, cwd=tmp_path)
    printed = call("venv/bin/streamtable", "demo", recording, "--speed", "max", cwd=tmp_path)
    rows = [json.loads(line) for line in printed.splitlines()]
    assert sum(row["trades"] for row in rows if row["kind"] == "candle") == 91
