"""The demo's picture: each symbol's latest candle, and the latest trades with their quotes."""

from collections import deque
from collections.abc import Iterable
from decimal import Decimal

from rich import box
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

import streamtable as st
from streamtable.adapters.cli.display import summary
from streamtable.adapters.cli.text import counted, printable
from streamtable.connect import Row

_PRICES = ("open", "high", "low", "close", "vwap")
_BARS = "▁▂▃▄▅▆▇█"
_MOST_SYMBOLS, _MOST_PAIRS, _TREND_LENGTH = 8, 12, 30
_LINES_AROUND_ROWS = 12
_WIDTH_WITHOUT_TREND = 70


class Dashboard:
    """Keeps as many of the latest results as fit on a screen."""

    def __init__(self, title: str, candle: str, quote_age: str, console: Console) -> None:
        self._title, self._candle, self._quote_age = printable(title), candle, quote_age
        self._console = console
        self._candles: dict[str, deque[Row]] = {}
        self._decimals: dict[str, int] = {}
        self._pairs: deque[Row] = deque(maxlen=_MOST_PAIRS)
        self._candle_count = self._matched = self._unmatched = 0

    def add_candle(self, candle: Row) -> None:
        """Take a closed candle."""
        self._candle_count += 1
        symbol = str(candle["symbol"])
        if symbol in self._candles or len(self._candles) < _MOST_SYMBOLS:
            self._candles.setdefault(symbol, deque(maxlen=_TREND_LENGTH)).append(candle)

    def add_pair(self, pair: Row) -> None:
        """Take a trade with one of its quotes, or with none."""
        self._matched += pair["quote_time"] is not None
        self._unmatched += pair["quote_time"] is None
        self._pairs.append(pair)

    def view(self, stats: st.Stats) -> RenderableType:
        """Return the picture."""
        room = self._console.height - _LINES_AROUND_ROWS - len(self._candles)
        return Group(
            _heading("streamtable", f"{self._title}, over a websocket", "bold reverse"),
            "",
            _heading("Candles", f"tumbling windows of {self._candle}: {self._candle_count:,}"),
            self._candle_table(),
            "",
            _heading(
                "Trades",
                f"left-joined to the last {self._quote_age} of quotes: "
                f"{counted(self._matched, 'pair')}, {self._unmatched:,} with none",
            ),
            self._pair_table(list(self._pairs)[-max(1, room) :]),
            "",
            Text(summary(stats), "dim"),
        )

    def _candle_table(self) -> Table:
        length = min(_TREND_LENGTH, max(5, self._console.width - _WIDTH_WITHOUT_TREND))
        table = _table(("symbol",), (*_PRICES, "volume"), "trend")
        for symbol, candles in sorted(self._candles.items()):
            last = candles[-1]
            *bounds, close = self._prices(symbol, [last[name] for name in _PRICES[:-1]])
            vwap = "" if last["vwap"] is None else f"{last['vwap']:.{self._decimals[symbol]}f}"
            closes = [candle["close"] or 0 for candle in candles][-length:]
            table.add_row(
                Text(printable(symbol), "bold"),
                *bounds,
                Text(close, _colour(last["open"] or 0, closes[-1])),
                vwap,
                _quantity(last["volume"]),
                Text(_sparkline(closes).ljust(length), _colour(closes[0], closes[-1])),
            )
        return table

    def _pair_table(self, pairs: list[Row]) -> Table:
        table = _table(("time", "symbol"), ("price", "qty", "bid", "ask"), "quoted")
        for pair in pairs:
            symbol, alone = str(pair["symbol"]), pair["quote_time"] is None
            price, bid, ask = self._prices(symbol, [pair["price"], pair["bid"], pair["ask"]])
            time = pair["time"].time().isoformat("milliseconds")
            cells = (time, printable(symbol), price, _quantity(pair["qty"]), bid, ask)
            if alone:
                table.add_row(*cells, "no quote", style="yellow")
            else:
                age = (pair["time"] - pair["quote_time"]).total_seconds() * 1000
                table.add_row(*cells, Text(f"{age:3.0f} ms before", "dim"))
        return table

    def _prices(self, symbol: str, prices: list[float | None]) -> list[str]:
        """Write prices with as many decimals as that symbol's have needed."""
        exponents = (Decimal(str(price or 0)).normalize().as_tuple().exponent for price in prices)
        needed = [-exponent for exponent in exponents if isinstance(exponent, int)]
        decimals = self._decimals[symbol] = min(8, max(self._decimals.get(symbol, 0), *needed, 0))
        return ["null" if price is None else f"{price:.{decimals}f}" for price in prices]


def _heading(title: str, detail: str, style: str = "bold cyan") -> Text:
    return Text.assemble((title, style), "  ", (detail, "dim"), no_wrap=True, overflow="ellipsis")


def _table(names: Iterable[str], numbers: Iterable[str], last: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 0, 0, 1), border_style="dim")
    for name in names:
        table.add_column(name, no_wrap=True, min_width=9)
    for name in numbers:
        table.add_column(name, justify="right", no_wrap=True, min_width=7)
    table.add_column(last, no_wrap=True, min_width=8)
    return table


def _quantity(quantity: float | None) -> str:
    if quantity is None:
        return "null"
    return f"{quantity:,.0f}" if quantity >= 100 else f"{quantity:.3f}"


def _colour(before: float, after: float) -> str:
    return "green" if after > before else "red" if after < before else ""


def _sparkline(values: list[float]) -> str:
    low, high = min(values), max(values)
    heights = ((value - low) / (high - low) if high > low else 0.5 for value in values)
    return "".join(_BARS[round(h * (len(_BARS) - 1))] if 0 <= h <= 1 else " " for h in heights)
