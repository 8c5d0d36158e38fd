"""`serve` with an updating table."""

import asyncio
import json
from functools import partial

import pytest
import websockets.asyncio.client
from websockets.exceptions import ConnectionClosed

import streamtable as st
from streamtable import col
from streamtable.adapters import websocket
from streamtable.adapters.websocket import serving
from tests.adapters.websocket.peers import QUIET, counter, listening

pytestmark = pytest.mark.usefixtures("no_leaks")

connect = partial(websockets.asyncio.client.connect, proxy=None, logger=QUIET, max_queue=1)
PADDING = "x" * 100_000  # a few hundred of these fill any socket's buffers


def served(table, **options):
    return listening(lambda heard: table.into(websocket.serve(0, on_listen=heard)), **options)


def current(inbox):
    return inbox.table.latest("k", delete=col("v").is_null())


async def send(job, inbox, *pairs, **more):
    for k, v in pairs:
        await inbox.send({"k": k, "v": v, **more})
        await job.flush()


async def receive(client, count=1):
    rows = [json.loads(await client.recv()) for _ in range(count)]
    return [(row["change"], row["k"], row["v"]) for row in rows]


async def test_a_new_client_gets_the_current_rows_in_order_and_then_the_changes():
    inbox = st.inbox({"k": str, "v": int})
    async with served(current(inbox).sort("v")) as (job, url):
        await send(job, inbox, ("a", 1), ("b", 2), ("gone", 3), ("a", 4), ("gone", None))
        async with connect(url) as client:
            assert await receive(client, 2) == [("insert", "b", 2), ("insert", "a", 4)]
            await send(job, inbox, ("a", 5))
            assert await receive(client) == [("update", "a", 5)]
            await send(job, inbox, ("b", None))
            assert await receive(client) == [("delete", "b", 2)]
            await inbox.send({"k": "last", "v": 6})
            inbox.close()
            await job
            assert [text async for text in client] == ['{"k":"last","v":6,"change":"insert"}']
            assert client.close_code == 1000


async def test_a_client_that_does_not_read_holds_up_nobody_and_then_gets_the_changes_merged():
    inbox = st.inbox()
    async with served(current(inbox)) as (job, url), connect(url) as good, connect(url) as slow:
        for v in range(300):
            await send(job, inbox, ("a", v), padding=PADDING)
            assert (await receive(good))[0][1:] == ("a", v)
        await send(job, inbox, ("brief", 1), ("brief", None), ("b", 1))
        changes = []
        while ("insert", "b", 1) not in changes:
            changes += await receive(slow)
        good.transport.abort()
    assert len(changes) < 300
    assert changes[-2:] == [("update", "a", 299), ("insert", "b", 1)]
    assert "brief" not in [k for _, k, _ in changes]
    assert counter(job, "dropped") == 0


async def test_after_a_restart_a_client_gets_the_rows_of_the_checkpoint(tmp_path):
    inbox = st.inbox()
    async with served(current(inbox), checkpoint=tmp_path / "state.db") as (job, _):
        await send(job, inbox, ("a", 1), ("b", 2), ("a", None))
    async with (
        served(current(inbox), checkpoint=tmp_path / "state.db") as (job, url),
        connect(url) as client,
    ):
        assert await receive(client) == [("insert", "b", 2)]
        await send(job, inbox, ("b", 3))
        assert await receive(client) == [("update", "b", 3)]


async def test_the_end_waits_for_a_client_that_reads_on_but_not_for_others(monkeypatch, caplog):
    monkeypatch.setattr(serving, "FAREWELL_SECONDS", 1.5)
    inbox, keys = st.inbox(), []
    async with served(current(inbox)) as (job, url), connect(url) as slow, connect(url) as stuck:
        await send(job, inbox, *((k, 1) for k in range(300)), padding=PADDING)
        inbox.close()
        async for text in slow:
            keys.append(json.loads(text)["k"])
            await asyncio.sleep(0.006)  # so that it takes longer than the farewell
        async with connect(url) as late:
            await late.wait_closed()
        await job
        stuck.transport.abort()
    assert (keys, slow.close_code, late.close_code) == (list(range(300)), 1000, 1001)
    assert counter(job, "cut_off") == 1
    assert "cut off clients" in caplog.text


async def test_a_failed_job_does_not_look_like_a_normal_end():
    inbox = st.inbox()
    table = current(inbox).select("k", v=col("v").cast(int))
    async with served(table, on_error="raise") as (job, url), connect(url) as client:
        await inbox.send({"k": "a", "v": "x"})
        with pytest.raises(st.RowError):
            await job
        with pytest.raises(ConnectionClosed):
            await client.recv()
    assert client.close_code != 1000


async def test_a_column_named_change_is_refused_before_any_client_comes():
    prices = st.from_rows([{"k": "a", "change": 0.5}], {"k": str, "change": float}).latest("k")
    with pytest.raises(st.PlanError, match="Rename it first"):
        await prices.into(websocket.serve(0))


async def test_a_row_that_cannot_be_sent_is_warned_of_and_closes_the_connection(caplog):
    inbox = st.inbox()
    async with served(current(inbox)) as (job, url), connect(url) as client:
        await send(job, inbox, ("a", 1), change=0.5)
        await client.wait_closed()
    assert client.close_code == 1011
    assert "cannot send a row" in caplog.text
    assert "'change'" in caplog.text
