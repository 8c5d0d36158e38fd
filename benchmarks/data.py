"""Write the benchmark's trades and quotes, as JSON Lines and as Parquet."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.common import START_MS, SYMBOLS, Job

FOLDER = Path(__file__).parent / "data"
TRADES_PER_SECOND = 10_000
MAX_DISORDER_MS = 500
ZIPF_EXPONENT = 0.7


def timestamps(rng: np.random.Generator, rows: int, span_ms: int) -> np.ndarray:
    """Event times in arrival order: each row is held up by a random delay."""
    ts = START_MS + np.arange(rows, dtype=np.int64) * span_ms // rows
    arrival = ts + rng.integers(0, MAX_DISORDER_MS, rows, endpoint=True)
    return ts[np.argsort(arrival, kind="stable")]


def symbols(rng: np.random.Generator, rows: int) -> pa.Array:
    weights = np.arange(1, len(SYMBOLS) + 1) ** -ZIPF_EXPONENT
    return pa.array(SYMBOLS).take(rng.choice(len(SYMBOLS), rows, p=weights / weights.sum()))


def prices(rng: np.random.Generator, rows: int) -> np.ndarray:
    return rng.integers(1_000, 50_000, rows) / 100


def write(table: pa.Table, stem: Path) -> None:
    pq.write_table(table, stem.with_suffix(".parquet"), row_group_size=100_000)
    encode = json.JSONEncoder(separators=(",", ":")).encode
    with stem.with_suffix(".jsonl").open("w") as file:
        for batch in table.to_batches(100_000):
            file.writelines(encode(row) + "\n" for row in batch.to_pylist())


def ensure(rows: int = 2_000_000) -> Path:
    """Return the folder with this many trades and half as many quotes, writing it if need be."""
    folder = FOLDER / str(rows)
    if (folder / "complete").exists():
        return folder
    rng = np.random.default_rng(0)
    n, m = rows, rows // 2
    span_ms = n * 1000 // TRADES_PER_SECOND
    trades = {
        "symbol": symbols(rng, n),
        "price": prices(rng, n),
        "qty": rng.integers(1, 100, n, endpoint=True),
        "ts": timestamps(rng, n, span_ms),
    }
    quotes = {"symbol": symbols(rng, m), "bid": prices(rng, m), "ts": timestamps(rng, m, span_ms)}
    folder.mkdir(parents=True, exist_ok=True)
    write(pa.table(trades), folder / "trades")
    write(pa.table(quotes), folder / "quotes")
    (folder / "complete").touch()
    return folder


def number_trades(job: Job) -> None:
    """Write the trades again with their line numbers, for an engine that keeps no order."""
    with job.trades.open("rb") as lines, job.numbered_trades.open("wb") as file:
        file.writelines(b'{"arrival":%d,%b' % (n, line[1:]) for n, line in enumerate(lines))
