"""Recorded feeds and files give the answers that DuckDB computes from them in a batch."""

import gzip
import re
from datetime import datetime

import duckdb
import pytest

import streamtable as st
from streamtable import col
from streamtable.adapters import files, websocket
from streamtable.functions import starts_with
from tests.support import real_data

BINANCE = "binance-futures-ws-2021-07-22.log.gz"
BYBIT = "bybit-ws-2021-04-17.log.gz"
COINBASE = "coinbase-ws-2021-04-17.log.gz"
FLIGHTS = "nyc-flights-2013-01.csv.gz"
MACHINE = "machine-temperature.csv.gz"
WEATHER = "nyc-weather-2013.csv.gz"


@pytest.fixture(scope="module")
def sql():
    """Return a function that runs a query over all the data."""
    with duckdb.connect(config={"threads": 1}) as database:
        database.execute("SET TimeZone = 'UTC'")
        for name, file in {"flights": FLIGHTS, "machine": MACHINE, "weather": WEATHER}.items():
            database.execute(
                f"CREATE TABLE {name} AS FROM read_csv(?, nullstr = 'NA')", [str(real_data(file))]
            )
        for name, file in {"binance": BINANCE, "bybit": BYBIT, "coinbase": COINBASE}.items():
            log = gzip.decompress(real_data(file).read_bytes()).decode()
            frames = "\n".join(re.findall(r"^\d+\.\d+: (.*)$", log, re.MULTILINE))
            database.execute(
                f"CREATE TABLE {name} AS SELECT unnest(string_split(?, chr(10)))::JSON AS frame",
                [frames],
            )
        database.execute("""
            CREATE VIEW binance_rows AS SELECT rowid AS arrival, frame->'data' AS data,
                data->>'s' AS symbol, (data->>'T')::BIGINT AS ts FROM binance;
            CREATE TABLE trades AS SELECT arrival, symbol, ts, (data->>'a')::BIGINT AS trade,
                (data->>'p')::DOUBLE AS price, (data->>'q')::DOUBLE AS qty
                FROM binance_rows WHERE (data->>'e') = 'aggTrade';
            CREATE TABLE quotes AS SELECT arrival, symbol, ts, (data->>'u')::BIGINT AS quote
                FROM binance_rows WHERE (data->>'e') = 'bookTicker';
        """)
        yield lambda query: database.execute(query).fetchall()


async def assert_same(table, expected, count=None):
    """Compare in any order, with times as Unix seconds. A row must be known by its first values."""

    def in_order(rows):
        rows = [[v.timestamp() if isinstance(v, datetime) else v for v in row] for row in rows]
        return sorted(rows, key=lambda row: [(value is None, value) for value in row])

    found = await table.collect("tuples", on_error="raise")
    assert len(found) == len(expected) == (count or len(expected)) > 0
    for ours, theirs in zip(in_order(found), in_order(expected), strict=True):
        assert ours == theirs or ours == pytest.approx(theirs, rel=1e-12, abs=1e-9)


def feed(name):
    return websocket.read(websocket.replay(real_data(name), speed=None))


def binance():
    """Return the trades and the quotes, which share one socket."""
    frames, data = feed(BINANCE), col("data")

    def of_kind(kind, **columns):
        rows = frames.where(data["e"] == kind).select(symbol=data["s"], ts=data["T"], **columns)
        return rows.event_time("ts", unit="ms", delay="100ms")

    price, qty = data["p"].cast(float), data["q"].cast(float)
    return (
        of_kind("aggTrade", trade=data["a"], price=price, qty=qty),
        of_kind("bookTicker", quote=data["u"]),
    )


async def test_candles_from_a_socket(sql):
    price, qty = col("price"), col("qty")
    windows = binance()[0].group_by("symbol").time_window("5s")
    candles = windows.select(
        "symbol",
        st.window_start(),
        price.first(),
        price.max(),
        price.min(),
        price.last(),
        qty.sum(),
        vwap=(price * qty).sum() / qty.sum(),
    )
    expected = sql("""
        SELECT symbol, ts // 5000 * 5, first(price ORDER BY ts, arrival), max(price), min(price),
            last(price ORDER BY ts, arrival), sum(qty), sum(price * qty) / sum(qty)
        FROM trades GROUP BY 1, 2""")
    await assert_same(candles, expected)


async def test_the_full_outer_interval_join_of_trades_and_quotes(sql):
    trades, quotes = binance()
    pairs = trades.interval_join(quotes, on="symbol", how="full").between("-100ms", "-5ms")
    expected = sql("""
        SELECT trade, quote, coalesce(t.symbol, q.symbol) FROM trades t FULL JOIN quotes q
        ON t.symbol = q.symbol AND q.ts BETWEEN t.ts - 100 AND t.ts - 5""")
    assert len({(trade is None, quote is None) for trade, quote, _ in expected}) == 3
    await assert_same(pairs.select("trade", "quote", "symbol"), expected)


@pytest.mark.parametrize(("exact", "comparison"), [(True, ">="), (False, ">")])
async def test_the_asof_join_of_trades_to_quotes(sql, exact, comparison):
    trades, quotes = binance()
    pairs = trades.asof_join(quotes, on="symbol", allow_exact_matches=exact)
    expected = sql(f"""
        SELECT trade, quote FROM trades t ASOF LEFT JOIN (
            SELECT symbol, ts, arg_max(quote, arrival) AS quote FROM quotes GROUP BY ALL
        ) q ON t.symbol = q.symbol AND t.ts {comparison} q.ts""")
    await assert_same(pairs.select("trade", "quote"), expected, 91)


async def test_sessions_of_trades_that_come_several_to_a_frame_with_times_as_text(sql):
    data = col("data")
    rows = feed(BYBIT).where(starts_with(col("topic"), "trade."))
    trades = rows.explode("data").select(symbol=data["symbol"], ts=data["trade_time_ms"])
    sessions = trades.event_time("ts", delay="42s").group_by("symbol").session_window("2s")
    expected = sql("""
        WITH trades AS (
            SELECT data->>'symbol' AS symbol, (data->>'trade_time_ms')::BIGINT AS ts FROM (
                SELECT unnest(frame->'$.data[*]') AS data FROM bybit
                WHERE (frame->>'topic') LIKE 'trade.%')),
        marked AS (SELECT *, if(ts - lag(ts) OVER by_time > 2000, 1, 0) AS starts FROM trades
            WINDOW by_time AS (PARTITION BY symbol ORDER BY ts))
        SELECT symbol, min(ts) / 1000, count(*)
        FROM (SELECT *, sum(starts) OVER (PARTITION BY symbol ORDER BY ts) AS run FROM marked)
        GROUP BY symbol, run""")
    assert sum(count for _, _, count in expected) == 101
    await assert_same(sessions.select("symbol", st.window_start(), st.count()), expected)


async def test_stale_rows_that_a_feed_sends_on_subscribing_go_to_on_late(sql):
    late = []
    tickers = feed(COINBASE).where(col("type") == "ticker").event_time("time", delay="1s")
    counts = tickers.time_window("5s", on_late=late.append).select(st.window_start(), st.count())
    judged = """
        SELECT epoch_us((frame->>'time')::TIMESTAMPTZ) AS us, us // 5000000 * 5 AS start,
            (start + 5 + 1) * 1000000 <= max(us) OVER (ORDER BY rowid) AS late,
            (frame->>'sequence')::BIGINT AS number
        FROM coinbase WHERE (frame->>'type') = 'ticker' ORDER BY rowid"""
    await assert_same(
        counts, sql(f"SELECT start, count(*) FROM ({judged}) WHERE NOT late GROUP BY 1")
    )
    stale = sql(f"SELECT number FROM ({judged}) WHERE late")
    assert [(row["sequence"],) for row in late] == stale != []


def weather():
    """The file has a year of each airport in turn."""
    rows = files.read(
        real_data(WEATHER), schema={"origin": str, "temp": float, "time_hour": datetime}
    )
    return rows.sort("time_hour").event_time("time_hour")


def test_the_left_join_of_flights_to_their_weather(sql):
    columns = {"origin": str, "carrier": str, "flight": int, "time_hour": datetime}
    flights = files.read(real_data(FLIGHTS), schema=columns).event_time("time_hour", delay="18h")
    pairs = flights.interval_join(weather(), on="origin", how="left").between("0s", "0s")
    expected = sql("""
        SELECT epoch(f.time_hour), f.origin, carrier, flight, temp, w.time_hour IS NULL
        FROM flights f LEFT JOIN weather w ON f.origin = w.origin AND f.time_hour = w.time_hour""")
    assert sum(no_weather for *_, no_weather in expected) == 52
    unmatched = col("time_hour_right").is_null()
    found = pairs.select("time_hour", "origin", "carrier", "flight", "temp", unmatched)
    st.run_sync(assert_same(found, expected, 27_004))


@pytest.mark.parametrize(("size", "unit"), [("1d", "day"), ("1w", "week"), ("1mo", "month")])
def test_local_calendar_windows_across_both_clock_changes(sql, size, unit):
    windows = weather().group_by("origin").time_window(size, tz="America/New_York")
    table = windows.select(
        "origin", st.window_start(), st.window_end(), st.count(), col("temp").mean()
    )
    expected = sql(f"""
        SELECT origin, epoch(timezone('America/New_York', local)),
            epoch(timezone('America/New_York', local + INTERVAL 1 {unit})), count(*), avg(temp)
        FROM (SELECT *, date_trunc('{unit}', timezone('America/New_York', time_hour))::TIMESTAMP
            AS local FROM weather)
        GROUP BY origin, local""")
    assert {(end - start) / 3600 % 24 for _, start, end, *_ in expected} == {23, 0, 1}
    st.run_sync(assert_same(table, expected))


def test_rolling_over_a_sensor_whose_clock_steps_back(sql):
    value = col("value")
    readings = files.read(real_data(MACHINE)).event_time("timestamp", delay="55m")
    table = readings.rolling("1h").select(
        st.row_time(), "value", st.count(), value.mean(), value.min(), value.max(), value.median()
    )
    expected = sql("""
        SELECT epoch(timestamp), value, count(*) OVER past, avg(value) OVER past,
            min(value) OVER past, max(value) OVER past, median(value) OVER past
        FROM machine WINDOW past AS (ORDER BY epoch_ms(timestamp) RANGE 3599999 PRECEDING)""")
    st.run_sync(assert_same(table, expected, 22_695))
