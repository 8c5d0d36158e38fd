import asyncio
import os
import signal

import pytest
import uvloop

from tests.support import open_descriptors

# A shell starts a background command with SIGINT ignored, which our children would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

# The clients obey proxy variables, and no test's traffic may go to a developer's proxy. They stay
# set for the tests that install packages.
os.environ["no_proxy"] = os.environ["NO_PROXY"] = ",".join(
    filter(None, ["127.0.0.1,localhost,::1", os.getenv("no_proxy"), os.getenv("NO_PROXY")])
)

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
