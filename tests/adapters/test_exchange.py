import asyncio
import gc
import itertools
import json

import pytest
from websockets.asyncio.client import connect

import streamtable as st
from streamtable.adapters import exchange, websocket
from tests.support import at

pytestmark = pytest.mark.usefixtures("no_leaks")


async def received(**options):
    async with exchange.simulate(speed=None, **options) as url, connect(url, proxy=None) as client:
        return [json.loads(frame) async for frame in client]


async def test_a_server_stays_open_when_nothing_refers_to_it():
    url = await exchange.simulate().__aenter__()
    gc.collect()
    try:
        for _ in range(2):  # the first gives a collected server the time to close
            assert len(await websocket.read(url, reconnect=False).limit(1)) == 1
    finally:
        for entered in exchange._entered.copy():
            await entered.__aexit__(None, None, None)


async def test_the_seed_decides_every_message():
    first = await received(seed=1, duration="2s")
    assert await received(seed=1, duration="2s") == first
    assert await received(seed=2, duration="2s") != first


async def test_messages_are_in_binances_format_and_slightly_out_of_order():
    messages = await received(start=at(0), duration="10s")
    rows = [message["data"] for message in messages]
    assert {(row["e"], "".join(sorted(row))) for row in rows} == {
        ("aggTrade", "ETaeflmpqs"),
        ("bookTicker", "ABETabesu"),
    }
    assert {message["stream"] for message in messages} >= {"btcusdt@aggTrade", "xrpusdt@bookTicker"}
    assert all(float(row["b"]) < float(row["a"]) for row in rows if "b" in row)
    times = [row["T"] for row in rows]
    assert 0 <= min(times) < 1000 < 9000 < max(times) < 10_000
    behind = [top - t for top, t in zip(itertools.accumulate(times, max), times, strict=True)]
    assert 50 < max(behind) <= 150


async def test_some_trades_have_no_quote_in_the_half_second_before():
    rows = [message["data"] for message in await received()]
    quotes = [row for row in rows if row["e"] == "bookTicker"]
    quoted = [
        any(quote["s"] == trade["s"] and 0 <= trade["T"] - quote["T"] <= 500 for quote in quotes)
        for trade in rows
        if trade["e"] == "aggTrade"
    ]
    assert 0.6 < sum(quoted) / len(quoted) < 0.95


@pytest.mark.parametrize("speed", [None, 1e-6])
async def test_leaving_the_block_ends_a_connection_that_is_not_being_read(speed):
    async with asyncio.timeout(10), exchange.simulate(duration=None, speed=speed) as url:
        client = await connect(url, proxy=None)
    client.transport.abort()
    await client.wait_closed()


@pytest.mark.parametrize("wrong", [{"speed": 0}, {"duration": 5}, {"seed": "x"}, {"start": 0}])
async def test_wrong_arguments_are_refused_at_the_call(wrong):
    with pytest.raises(st.PlanError, match=next(iter(wrong))):
        exchange.simulate(**wrong)
