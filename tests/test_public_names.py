import subprocess
import sys

import pytest

import streamtable as st
from streamtable import functions, testing


@pytest.mark.parametrize("module", [st, functions, testing])
def test_every_public_name_exists_and_has_a_docstring(module):
    assert [name for name in module.__all__ if not getattr(module, name).__doc__] == []
    assert set(module.__all__) <= set(dir(module))


def test_help_does_not_load_the_engine():
    command = [sys.executable, "-X", "importtime", "-m", "streamtable", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "streamtable.adapters.cli" in done.stderr
    assert "asyncio" not in done.stderr
