import asyncio
import re
from collections import defaultdict

import pytest

from streamtable.adapters import websocket
from tests.docs import block, execute
from tests.support import at


async def test_the_first_example_prints_each_candle_as_it_closes(tmp_path):
    start = 1_700_000_000_000
    trades = [(start + 700 * n, 100 + n * 7 % 11, n + 1) for n in range(20)]
    frame = '{{"stream":"btcusdt@aggTrade","data":{{"s":"BTCUSDT","T":{},"p":"{}.5","q":"{}"}}}}\n'
    (tmp_path / "trades.jsonl").write_text("".join(frame.format(*trade) for trade in trades))
    windows = defaultdict(list)
    for time, price, qty in trades:
        windows[time // 5000 * 5000].append((price + 0.5, qty))
    *closed, _ = [
        {
            "symbol": "BTCUSDT",
            "window_start": at(time),
            "high": max(rows)[0],
            "volume": sum(q for _, q in rows),
        }
        for time, rows in windows.items()
    ]

    printed = []

    def print_until_the_last(row):
        printed.append(row)
        if len(printed) == len(closed):
            raise EOFError

    async with websocket.replay(tmp_path / "trades.jsonl", speed=None) as url, asyncio.timeout(20):
        source = re.sub(r'wss://[^"]+', url, block("README.md", "wss://"))
        with pytest.raises(EOFError):
            await execute(source, {"print": print_until_the_last})
    assert printed == closed
