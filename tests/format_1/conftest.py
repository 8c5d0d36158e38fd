import pytest

from tests.format_1 import archives


@pytest.fixture
def unpack(tmp_path, monkeypatch):
    """Give a function that unpacks a case into the working directory, which is a new one."""
    monkeypatch.chdir(tmp_path)
    return lambda kind, name: archives.unpack(kind, name, tmp_path)
