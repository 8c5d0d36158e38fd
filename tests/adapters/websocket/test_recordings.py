"""Real exchange recordings over a real socket, against DuckDB's batch answers."""

import gzip
import json
import re

import duckdb
import pytest

from streamtable import col
from streamtable.adapters import websocket
from streamtable.functions import starts_with
from tests.docs import block, execute
from tests.support import ms, real_data

BINANCE = "binance-futures-ws-2021-07-22.log.gz"
COINBASE = "coinbase-ws-2021-04-17.log.gz"
BYBIT = "bybit-ws-2021-04-17.log.gz"

TRADES = {
    BINANCE: """
        select m->>'$.data.s' as symbol, (m->>'$.data.q')::double as qty,
               (m->>'$.data.T')::bigint as ts
        from (from messages where (m->>'$.data.e') = 'aggTrade')
    """,
    COINBASE: """
        select m->>'product_id' as symbol, (m->>'size')::decimal(30, 10) as qty,
               epoch_ms((m->>'time')::timestamp) as ts
        from messages where (m->>'type') = 'match'
    """,
    BYBIT: """
        select t->>'symbol' as symbol, (t->>'size')::double as qty,
               (t->>'trade_time_ms')::bigint as ts
        from (select unnest(m->'$.data[*]') as t from messages where (m->>'topic') like 'trade.%')
    """,
}


def frames_of(name):
    return re.findall(
        r"(?m)^\d+\.\d+: (.*)$", gzip.decompress(real_data(name).read_bytes()).decode()
    )


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    """Answer a query over a recording's `messages` and `trades`."""
    databases = {}

    def answer(name, query):
        if name not in databases:
            path = tmp_path_factory.mktemp("duckdb") / "frames.jsonl"
            path.write_text("\n".join(frames_of(name)))
            database = databases[name] = duckdb.connect()
            database.execute(
                "create table messages as select json as m from read_ndjson_objects(?)", [str(path)]
            )
            database.execute(f"create table trades as {TRADES[name]}")
        return databases[name].execute(query).fetchall()

    yield answer
    for database in databases.values():
        database.close()


def replayed(name):
    return websocket.read(websocket.replay(real_data(name), speed=None))


def bybit_in_v5_form(path):
    with path.open("w") as file:
        for message in map(json.loads, frames_of(BYBIT)):
            if message.get("topic", "").startswith("trade."):
                message["topic"] = message["topic"].replace("trade", "publicTrade")
                message["data"] = [
                    {
                        "s": trade["symbol"],
                        "v": str(trade["size"]),
                        "T": int(trade["trade_time_ms"]),
                    }
                    for trade in message["data"]
                ]
            print(json.dumps(message), file=file)
    return path


async def test_bybit_volumes_equal_duckdbs(ask):
    trades = replayed(BYBIT).where(starts_with(col("topic"), "trade.")).explode("data")
    rows = await (
        trades.select(symbol=col("data")["symbol"], qty=col("data")["size"])
        .group_by("symbol")
        .select("symbol", col("qty").sum())
        .collect("tuples", on_error="raise")
    )
    expected = dict(ask(BYBIT, "select symbol, sum(qty) from trades group by all"))
    assert len(expected) == 8
    assert dict(rows) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "host"),
    [(BINANCE, "fstream.binance.com"), (COINBASE, "coinbase.com"), (BYBIT, "stream.bybit.com")],
)
async def test_a_recipe_gives_duckdbs_volumes_and_no_warning(name, host, ask, tmp_path, caplog):
    path = bybit_in_v5_form(tmp_path / "v5.jsonl") if name == BYBIT else real_data(name)
    source, swaps = re.subn(r'"wss://[^"]+"', "recording", block("docs/adapters.md", host))
    assert swaps == 1
    rows = []
    await execute(source, {"recording": websocket.replay(path, speed=None), "print": rows.append})
    expected = ask(name, "select symbol, ts // 60000 * 60000, sum(qty) from trades group by all")
    assert len(rows) == len(expected) >= 4
    assert {(row["symbol"], ms(row["window_start"])): row["volume"] for row in rows} == {
        (symbol, start): volume if name == COINBASE else pytest.approx(volume)
        for symbol, start, volume in expected
    }
    assert caplog.text == ""
