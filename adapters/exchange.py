"""A simulated exchange on a loopback websocket, for demos, notebooks and tests."""

import asyncio
import contextlib
import heapq
import itertools
import math
import random
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager
from datetime import UTC, datetime
from typing import Any, NamedTuple

import msgspec
from websockets.asyncio.server import ServerConnection

from streamtable import PlanError
from streamtable.adapters.websocket.hosting import Host, send_while_connected
from streamtable.connect import brief, whole_number
from streamtable.connect.times import MILLISECOND, Duration, parse_duration, to_nanoseconds

__all__ = ["simulate"]


class _Market(NamedTuple):
    symbol: str
    price: float
    decimals: int
    usual_quantity: float
    trades_a_second: float


class _Event(NamedTuple):
    sent: int  # in milliseconds from the start
    data: dict[str, Any]


_MARKETS = (
    _Market("BTCUSDT", 43_250.0, 1, 0.04, 14),
    _Market("ETHUSDT", 2_280.0, 2, 0.6, 10),
    _Market("SOLUSDT", 98.4, 3, 12, 7),
    _Market("XRPUSDT", 0.6215, 4, 1_500, 4),
)
_OPENING = datetime(2024, 1, 2, 14, 30, tzinfo=UTC)
_QUOTES_A_SECOND = 12
_VOLATILITY = 0.0003  # of the price, in a second
_LULL_CHANCE, _LULL_MS = 0.03, (700, 1800)
_STRAGGLER_CHANCE, _LONGEST_LAG_MS = 0.08, 150

_entered: set[AbstractAsyncContextManager[str]] = set()


def simulate(
    *,
    seed: int = 0,
    duration: Duration | None = "10s",
    speed: float | None = 1.0,
    start: datetime = _OPENING,
) -> AbstractAsyncContextManager[str]:
    """Serve trades and quotes in the format of Binance's combined futures stream.

    `async with exchange.simulate() as url` gives the address. Each connection gets the same
    `aggTrade` and `bookTicker` messages for BTCUSDT, ETHUSDT, SOLUSDT and XRPUSDT, about 70 a
    second, and then a normal close: read it with `reconnect=False`. By `data.T` they are up to
    150 ms out of order, and a symbol's quotes now and then pause for a second or two.

    Args:
        seed: Decides every price, size and time.
        duration: How much market time to serve; None for no end.
        speed: Market seconds to a real second; None sends as fast as the reader takes them.
        start: The market time at which each connection begins.
    """
    whole_number(seed, "seed", least=0)
    length = math.inf if duration is None else parse_duration(duration, "duration") / MILLISECOND
    if speed is not None and not (isinstance(speed, int | float) and speed > 0):
        raise PlanError(f"speed must be a number above zero, or None, not {brief(speed)}.")
    if not isinstance(start, datetime):
        raise PlanError(f"start must be a datetime, not {brief(start)}.")
    return _KeptOpen(
        _serving(seed, to_nanoseconds(start) // MILLISECOND, length, speed or math.inf)
    )


class _KeptOpen(AbstractAsyncContextManager[str]):
    """A server that, once entered, serves until it is left, even if nothing refers to it.

    Python closes a generator that it collects. A notebook cell that is run again drops its last
    server, whose address other cells still read.
    """

    def __init__(self, serving: AbstractAsyncContextManager[str]) -> None:
        self._serving = serving

    async def __aenter__(self) -> str:
        url = await self._serving.__aenter__()
        _entered.add(self)
        return url

    async def __aexit__(self, *details: Any) -> bool | None:
        _entered.discard(self)
        return await self._serving.__aexit__(*details)


@contextlib.asynccontextmanager
async def _serving(seed: int, start: int, length: float, speed: float) -> AsyncIterator[str]:
    async def handle(client: ServerConnection) -> None:
        await send_while_connected(client, _play(client, _events(seed, start, length), speed))

    async with Host(0, origins="*").serving(handle) as server:
        yield f"{server.url}/stream"


async def _play(client: ServerConnection, events: Iterator[_Event], speed: float) -> None:
    now = asyncio.get_running_loop().time
    began = now()
    for sent, data in events:
        await asyncio.sleep(max(0, began + sent / 1000 / speed - now()))
        message = {"stream": f"{data['s'].lower()}@{data['e']}", "data": data}
        await client.send(msgspec.json.encode(message), text=True)
    await client.close()


def _events(seed: int, start: int, length: float) -> Iterator[_Event]:
    """Yield the events of all markets in the order in which they are sent."""
    markets = (
        _as_sent(_trading(market, random.Random(f"{seed} {market.symbol}"), start, length), start)
        for market in _MARKETS
    )
    return heapq.merge(*markets, key=lambda event: event.sent)


def _as_sent(messages: Iterator[dict[str, Any]], start: int) -> Iterator[_Event]:
    """Reorder messages from the time at which they happened, `T`, to that of sending, `E`."""
    waiting: list[tuple[int, int, dict[str, Any]]] = []
    for number, data in enumerate(messages):
        heapq.heappush(waiting, (data["E"], number, data))
        while waiting[0][0] <= data["T"]:
            sent, _, due = heapq.heappop(waiting)
            yield _Event(sent - start, due)
    yield from (_Event(sent - start, data) for sent, _, data in sorted(waiting))


def _trading(
    market: _Market, chance: random.Random, start: int, length: float
) -> Iterator[dict[str, Any]]:
    """Yield one market's trades and quotes as they happen, around a random walk."""
    rate = market.trades_a_second + _QUOTES_A_SECOND
    tick, middle = 10**-market.decimals, market.price
    elapsed = lull_ends = 0.0
    trade_ids, quote_ids = itertools.count(1), itertools.count(1)

    def quantity(scale: float) -> str:
        return f"{max(0.001, market.usual_quantity * scale * chance.lognormvariate(0, 1)):.3f}"

    while (elapsed := elapsed + 1000 * (gap := chance.expovariate(rate))) < length:
        middle *= math.exp(chance.gauss(0, _VOLATILITY * math.sqrt(gap)))
        bid, ask = (f"{middle + side * tick:.{market.decimals}f}" for side in (-1, 1))
        happened = start + int(elapsed)
        lag = chance.randint(1, _LONGEST_LAG_MS if chance.random() < _STRAGGLER_CHANCE else 8)
        common = {"E": happened + lag, "T": happened, "s": market.symbol}
        if chance.random() < market.trades_a_second / rate:
            number, sold = next(trade_ids), chance.random() < 0.5
            deal = {"p": bid if sold else ask, "q": quantity(1), "m": sold}
            yield {"e": "aggTrade", **common, "a": number, "f": number, "l": number, **deal}
        elif elapsed >= lull_ends:
            book = {"b": bid, "B": quantity(8), "a": ask, "A": quantity(8)}
            yield {"e": "bookTicker", **common, "u": next(quote_ids), **book}
            if chance.random() < _LULL_CHANCE:
                lull_ends = elapsed + chance.uniform(*_LULL_MS)
