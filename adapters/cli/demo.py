"""`streamtable demo`: candles, and trades joined to their quotes, from an exchange's websocket."""

import contextlib
import math
import sys
from argparse import Namespace
from contextlib import AbstractAsyncContextManager

import streamtable as st
from streamtable import col
from streamtable.adapters import exchange, files, websocket
from streamtable.adapters.cli import display
from streamtable.adapters.cli.dashboard import Dashboard
from streamtable.adapters.cli.text import say
from streamtable.connect import hide_secrets

CANDLE, QUOTE_AGE, DELAY = "1s", "250ms", "200ms"

_RECORDING_SPEED = 3.0


def pipeline(feed: st.Table) -> tuple[st.Table, st.Table]:
    """Return the candles of Binance's combined stream, and its trades with their quotes."""
    data = col("data")
    events = (
        feed.where(data["e"].is_in(["aggTrade", "bookTicker"]))
        .select("data", symbol=data["s"], ts=data["T"])
        .event_time("ts", unit="ms", delay=DELAY)
    )
    trades = events.where(data["e"] == "aggTrade").select(
        "symbol", time=st.row_time(), price=data["p"].cast(float), qty=data["q"].cast(float)
    )
    quotes = events.where(data["e"] == "bookTicker").select(
        "symbol", quote_time=st.row_time(), bid=data["b"].cast(float), ask=data["a"].cast(float)
    )
    price, qty = col("price"), col("qty")
    candles = (
        trades.group_by("symbol")
        .time_window(CANDLE)
        .select(
            "symbol",
            time=st.window_start(),
            open=price.first(),
            high=price.max(),
            low=price.min(),
            close=price.last(),
            vwap=(price * qty).sum() / qty.sum(),
            volume=qty.sum(),
            trades=st.count(),
        )
    )
    quoted = trades.interval_join(quotes, on="symbol", how="left").between(f"-{QUOTE_AGE}", "0s")
    return candles, quoted


async def run(options: Namespace) -> None:
    """Run the command."""
    seconds = display.seconds_of(options.duration)
    title, serving = _feed(options)
    async with serving as url:
        candles, quoted = pipeline(websocket.read(url, reconnect=False))
        if sys.stdout.isatty():
            console = display.terminal()
            board = Dashboard(title, CANDLE, QUOTE_AGE, console)
            job = st.start(candles.into(board.add_candle), quoted.into(board.add_pair))
            await display.watch(job, console, board.view, seconds=seconds, keep=True)
        else:
            lines = files.write("-", format="jsonl")
            job = st.start(_as("candle", candles).into(lines), _as("trade", quoted).into(lines))
            await display.watch(job, None, display.Status(), seconds=seconds)
            say(display.summary(job.stats()))
    if not job.stats().rows_out:
        raise st.Error(
            f"There were no trades in {title}. The demo reads Binance's combined stream of "
            "aggTrade and bookTicker messages; for any other feed, try streamtable peek."
        )


def _feed(options: Namespace) -> tuple[str, AbstractAsyncContextManager[str]]:
    """Return what to call the feed, and a context in which it has a URL."""
    source, speed = options.source, options.speed
    if source is None:
        length = "10s" if options.duration is None else None
        return "a simulated exchange", exchange.simulate(duration=length, speed=speed or 1)
    if "://" not in source:
        speed = speed or _RECORDING_SPEED
        pace = "" if speed in (1, math.inf) else f" at {speed:g} times its speed"
        return source.rpartition("/")[2] + pace, websocket.replay(source, speed)
    if speed is not None:
        raise st.PlanError("--speed is for a recording or the simulation, not for a live feed.")
    return hide_secrets(source), contextlib.nullcontext(source)


def _as(kind: str, table: st.Table) -> st.Table:
    return table.select(st.lit(kind).alias("kind"), *table.columns or ())
