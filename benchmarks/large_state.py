"""What checkpoints and a restore cost a job with very many keys, few of which change."""

import asyncio
import json
import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import streamtable as st
from benchmarks import report
from benchmarks.targets import at_most, targets_table
from streamtable import col

KEYS, CHANGED, CHECKPOINTS = 1_000_000, 100, 20
_TICK_SECONDS = 0.001
_TOTALS = {"total": col("qty").sum(), "least": col("qty").min(), "n": st.count()}


def _timed(table: st.Table) -> st.Table:
    return table.event_time("ts", unit="ms")


SHAPES: dict[str, Callable[[st.Table], st.Table]] = {
    "Running totals": lambda rows: rows.group_by("key").select("key", **_TOTALS),
    "A tumbling window": lambda rows: (
        _timed(rows).group_by("key").time_window("1h").select("key", **_TOTALS)
    ),
    "Sessions": lambda rows: (
        _timed(rows).group_by("key").session_window("1h").select("key", **_TOTALS)
    ),
    "`agg` into a view": lambda rows: rows.group_by("key").agg(**_TOTALS),
}


class Costs(NamedTuple):
    """In milliseconds. A stall is the longest wait of another task, and a pause that of a row."""

    whole: float
    whole_stall: float
    restore: float
    restore_stall: float
    pause: float = 0
    stall: float = 0
    megabytes: float = 0


class Service:
    """A job of one shape, with a second flow through which a row shows if the job is paused."""

    def __init__(self, shape: str, store: Path) -> None:
        self.rows, self._probes = st.inbox({"key": str, "qty": int, "ts": int}), st.inbox()
        self._view, self._latest, self._arrived = None, {}, asyncio.Event()
        table = SHAPES[shape](self.rows.table)
        if "view" in shape:
            self._view = st.view()
        self.job = st.start(
            table.into(self._keep if self._view is None else self._view),
            self._probes.table.into(lambda _: self._arrived.set()),
            checkpoint=store,
            checkpoint_every="1h",
        )

    async def add_one_to(self, keys: Iterator[int]) -> None:
        for key in keys:
            await self.rows.send({"key": f"key {key}", "qty": 1, "ts": 0})
        await self.job.flush()

    async def probe(self) -> None:
        self._arrived.clear()
        await self._probes.send({})
        await self._arrived.wait()

    def _keep(self, row: dict) -> None:
        if row["total"] > 1:
            self._latest[row["key"]] = row["total"]

    async def totals_above_one(self) -> dict[str, int]:
        await self.job.drain()
        for row in [] if self._view is None else self._view.rows():
            self._keep(row)
        return self._latest


async def _watched(work: Awaitable, probe: Callable | None = None) -> tuple[float, float, float]:
    """Return how long some work takes, the longest stall in it, and the longest probe."""
    start, task = time.perf_counter(), asyncio.ensure_future(work)

    async def longest(action: Callable[[], Awaitable]) -> float:
        seconds = 0.0
        while not task.done():
            before = time.perf_counter()
            await action()
            seconds = max(seconds, time.perf_counter() - before)
        return seconds * 1000

    async def tick() -> None:
        await asyncio.sleep(_TICK_SECONDS)

    async def probe_and_tick() -> None:
        await probe()
        await tick()

    stall, pause = await asyncio.gather(longest(tick), longest(probe_and_tick if probe else tick))
    await task
    return (time.perf_counter() - start) * 1000, stall, pause


def _bytes_written() -> int:
    return int(re.search(r"wchar: (\d+)", Path("/proc/self/io").read_text())[1])


async def _fill(shape: str, store: Path, keys: int) -> list[float]:
    service = Service(shape, store)
    await service.add_one_to(range(keys))
    return (await _watched(service.job.stop("1m")))[:2]


async def _go_on(shape: str, store: Path, keys: int, checkpoints: int) -> list[float]:
    service, chance, expected = Service(shape, store), random.Random(0), {}
    restore = (await _watched(service.job.flush()))[:2]
    worst = [0.0, 0.0, 0.0]
    for round in range(checkpoints + 1):
        changed = chance.sample(range(keys), CHANGED)
        expected |= {f"key {key}": expected.get(f"key {key}", 1) + 1 for key in changed}
        await service.add_one_to(changed)
        if round < checkpoints:
            before = _bytes_written()
            _, stall, pause = await _watched(service.job.checkpoint(), service.probe)
            worst = [*map(max, worst, [pause, stall, (_bytes_written() - before) / 1e6])]
    assert await service.totals_above_one() == expected
    return [*restore, *worst]


def measure(shape: str, keys: int = KEYS, checkpoints: int = CHECKPOINTS) -> Costs:
    """Fill a store in one process and go on from it in another, as in a deploy."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "benchmarks.large_state", shape, folder, str(keys)]
        outputs = [subprocess.check_output(command + more) for more in ([], [str(checkpoints)])]
    return Costs(*(figure for output in outputs for figure in json.loads(output)))


def figures() -> str:
    """Return each shape's figures, the median of three runs, and the worst beside the targets."""
    costs = {
        shape: Costs(*(sorted(each)[1] for each in zip(*runs, strict=True)))
        for shape in SHAPES
        for runs in [[measure(shape) for _ in range(3)]]
    }
    heads = ["Writing all", "its stall", "Restoring", "its stall", "100 keys: pause", "stall", "MB"]
    lines = [[shape, *(f"{n:,.0f}" for n in c[:-1]), f"{c[-1]:.2f}"] for shape, c in costs.items()]
    worst = Costs(*map(max, *costs.values()))
    targets = [
        at_most("The pause for a checkpoint of 100 keys in a million", worst.pause, 20, " ms"),
        at_most("What that checkpoint writes", worst.megabytes, 1, " MB"),
        at_most(
            "The longest stall in a checkpoint", max(worst.whole_stall, worst.stall), 75, " ms"
        ),
        at_most("The longest stall in a restore", worst.restore_stall, 75, " ms"),
    ]
    return f"{report.table(['Milliseconds', *heads], lines)}\n\n{targets_table(targets)}"


if __name__ == "__main__":
    name, path, *numbers = sys.argv[1:]
    part = _go_on if numbers[1:] else _fill
    print(json.dumps(st.run_sync(part(name, Path(path, "state.db"), *map(int, numbers)))))
