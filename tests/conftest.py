import asyncio
import functools
import gc
import os
import signal

import pytest
import uvloop

from streamtable.expr import code
from tests.support import ROOT, open_descriptors

# A shell starts a background command with SIGINT ignored, which our children would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

# The clients obey proxy variables, and no test's traffic may go to a developer's proxy. They stay
# set for the tests that install packages.
os.environ["no_proxy"] = os.environ["NO_PROXY"] = ",".join(
    filter(None, ["127.0.0.1,localhost,::1", os.getenv("no_proxy"), os.getenv("NO_PROXY")])
)

LOOPS = {"asyncio": asyncio.new_event_loop, "uvloop": uvloop.new_event_loop}
# These test what a query computes, which no event loop changes.
COMPUTING = [
    ROOT / "tests" / name
    for name in (
        *("codegen", "expr", "operators", "plan", "sql", "state", "tables", "types", "upgrades"),
        *("test_conformance.py", "test_real_data.py"),
    )
]


def pytest_configure(config):
    config.addinivalue_line("markers", "both_loops: depends on how the event loop runs tasks")
    if config.pluginmanager.has_plugin("hypothesispytest"):  # the cluster's tests go without
        from hypothesis import settings

        settings.load_profile("ci")  # which is seeded, and times no example
    gc.set_threshold(10_000)  # most of what a test makes is gone by then
    # Many tests run one query several times over, and its kernels have the same source each time.
    code.compile = functools.lru_cache(1024)(compile)


def pytest_make_parametrize_id(val, argname):
    """Keep gzip data out of tests' names: it holds the time, and workers must agree on them."""
    return argname if isinstance(val, bytes) and b"\x1f\x8b" in val else None


def pytest_collection_finish():
    """Spare every later garbage collection the libraries and the thousands of tests."""
    gc.collect()
    gc.freeze()


def pytest_asyncio_loop_factories(config, item):
    """Run an async test on both event loops, unless it is only about results."""
    is_computing = any(map(item.path.is_relative_to, COMPUTING))
    if is_computing and not item.get_closest_marker("both_loops"):
        return {"asyncio": LOOPS["asyncio"]}
    return LOOPS


@pytest.fixture
async def no_leaks():
    """Fail a test that leaves a task, a socket or a file open."""
    before = open_descriptors()
    yield
    assert asyncio.all_tasks() == {asyncio.current_task()}
    assert not open_descriptors() - before
