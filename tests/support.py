"""What several test modules share."""

import asyncio
import os
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import streamtable as st
from streamtable.testing import ManualClock

ROOT = Path(__file__).parent.parent
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
KVT = {"k": str, "v": int, "ts": int}


def real_data(name):
    """Return the path of a recorded file, which is not part of the repository."""
    path = ROOT.parent / "shared" / "real" / name
    if not path.exists():
        reason = f"the recorded data is not beside the checkout: ../shared/real/{name}"
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)
    return path


def at(milliseconds):
    return EPOCH + timedelta(milliseconds=milliseconds)


def ms(moment):
    return (moment - EPOCH) // timedelta(milliseconds=1)


def events(*rows, delay="0s"):
    """Make a timed table of (k, v, ts) rows, with ts in milliseconds."""
    dicts = [dict(zip(KVT, row, strict=True)) for row in rows]
    return st.from_rows(dicts, KVT).event_time("ts", unit="ms", delay=delay)


def instants_read(times, now=None, batch_size=1024, **options):
    """Return the instants that `event_time` gives rows. With a time for `now`, they come live."""
    rows = [{"t": time} for time in times]

    async def live():
        for row in rows:
            yield row

    table = st.from_rows(rows if now is None else live()).event_time("t", **options)
    clock = {} if now is None else {"clock": ManualClock(now)}
    run = table.select(st.row_time()).collect("tuples", batch_size=batch_size, **clock)
    return [instant for (instant,) in st.run_sync(run)]


async def instants_read_with_restarts(times, folder, clock, **options):
    """Do as `instants_read` does, with a job for each row that goes on from the one before."""
    read = []
    for time in times:
        inbox = st.inbox({"t": type(time)})
        flow = inbox.table.event_time("t", **options).select(at=st.row_time()).into(read.append)
        async with st.start(flow, checkpoint=folder / "state.db", clock=clock):
            await inbox.send({"t": time})
    return [row["at"] for row in read]


async def eventually(condition, seconds=10):
    """Wait for something that another task, thread or process does."""
    async with asyncio.timeout(seconds):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.002)


async def other_tasks_end():
    await eventually(lambda: asyncio.all_tasks() == {asyncio.current_task()})


def open_descriptors():
    """Count this process's open files by path, and its sockets together (uvloop renews some)."""
    targets = map(os.path.realpath, Path("/proc/self/fd").glob("*"))
    return Counter(
        "socket" if "socket:" in target else target
        for target in targets
        if "socket:" in target or (os.path.isfile(target) and not target.startswith("/proc"))
    )
