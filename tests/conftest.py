import asyncio

import pytest
import uvloop

from tests.support import open_descriptors

LOOPS = {"asyncio": asyncio.new_event_loop, "uvloop": uvloop.new_event_loop}


def pytest_asyncio_loop_factories(config, item):
    """Run every async test on both event loops."""
    return LOOPS


@pytest.fixture
async def no_leaks():
    """Fail a test that leaves a task, a socket or a file open."""
    before = open_descriptors()
    yield
    assert asyncio.all_tasks() == {asyncio.current_task()}
    assert not open_descriptors() - before
