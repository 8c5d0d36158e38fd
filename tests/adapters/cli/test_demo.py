import gzip
import json
import re
from collections import Counter
from datetime import datetime

import duckdb
import pytest

from tests.adapters.cli.commands import BINANCE, on_terminal, rows_of, run, started
from tests.support import ms, real_data

CANDLES = """
    SELECT s, ts // 1000 * 1000, first(p ORDER BY ts, n), max(p), min(p), last(p ORDER BY ts, n),
           sum(p * q) / sum(q), sum(q), count(*)
    FROM events WHERE e = 'aggTrade' GROUP BY ALL ORDER BY ALL"""
PAIRS = """
    SELECT t.s, t.ts, t.p, t.q, b.ts, b.b
    FROM events t LEFT JOIN events b
    ON b.e = 'bookTicker' AND b.s = t.s AND b.ts BETWEEN t.ts - 250 AND t.ts
    WHERE t.e = 'aggTrade'"""


def batch_answers(recording):
    with gzip.open(recording, "rt") as lines:
        frames = [found[1] for line in lines if (found := re.match(r"\d+\.\d+: (.*)", line))]
    events = [
        (n, data["e"], data["s"], data["T"], data.get("p"), data.get("q"), data.get("b"))
        for n, data in enumerate(json.loads(frame)["data"] for frame in frames)
        if data["e"] in ("aggTrade", "bookTicker")
    ]
    with duckdb.connect() as database:
        database.execute(
            "CREATE TABLE events (n INT, e TEXT, s TEXT, ts BIGINT, p DOUBLE, q DOUBLE, b DOUBLE)"
        )
        columns = ", ".join(["unnest(?)"] * 7)
        database.execute(f"INSERT INTO events SELECT {columns}", [*zip(*events, strict=True)])
        return database.sql(CANDLES).fetchall(), database.sql(PAIRS).fetchall()


def millis(text):
    return text and ms(datetime.fromisoformat(text))


def test_on_a_served_recording_the_candles_and_the_join_equal_duckdbs():
    recording = real_data(BINANCE)
    with started("replay", recording, "--speed", "max") as server:
        rows = rows_of(run("demo", server.stdout.readline().strip()))
    candles, pairs = batch_answers(recording)
    values = ("open", "high", "low", "close", "vwap", "volume", "trades")
    assert sorted(
        (row["symbol"], millis(row["time"]), *(row[name] for name in values))
        for row in rows
        if row["kind"] == "candle"
    ) == [(*candle[:6], pytest.approx(candle[6]), *candle[7:]) for candle in candles]
    assert Counter(
        (r["symbol"], millis(r["time"]), r["price"], r["qty"], millis(r["quote_time"]), r["bid"])
        for r in rows
        if r["kind"] == "trade"
    ) == Counter(pairs)


def test_the_simulation_is_drawn_live_within_a_small_terminal_and_ends_by_itself():
    with on_terminal("demo", "--speed", "5") as terminal:
        assert terminal.exit_code() == 0
    *earlier, last = terminal.text.split("streamtable  a simulated exchange")
    assert earlier[1] != last
    assert re.search(r"vwap.*\n.*\n BTCUSDT +43\d{3}\.\d .*[▁-█]{10}", last)
    assert "0 late, 0 bad" in last
    lines = last.splitlines()
    assert (len(lines) < 24, max(map(len, lines)) <= 80, "…" in last) == (True, True, False)


def test_another_feed_is_told_apart(tmp_path):
    (tmp_path / "other.log").write_text('1.0: {"type": "match"}\n')
    result = run("demo", tmp_path / "other.log")
    assert (result.returncode, "no trades in other.log" in result.stderr) == (1, True)
