import pytest

from tests.stores import archives


@pytest.fixture(params=[1, 2], ids="format {}".format)
def version(request):
    return request.param


@pytest.fixture
def unpack(version, tmp_path, monkeypatch):
    """Give a function that unpacks a case into the working directory, which is a new one."""
    monkeypatch.chdir(tmp_path)
    return lambda kind, name: archives.unpack(version, kind, name, tmp_path)
