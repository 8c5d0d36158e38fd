"""What the benchmarks of connectors share: the window by hand, and runs in fresh processes."""

import json
import statistics
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from benchmarks.common import DELAY_MS, STEP_MS, Result, timed
from benchmarks.records import Trade

RUNS, PEER_RUNS = 9, 3  # one run can take twice as long as the next on a shared machine


class Tumble:
    """The keyed tumbling window, whose watermark moves once for each list of trades."""

    def __init__(self) -> None:
        self.windows: defaultdict[int, dict[str, list[Any]]] = defaultdict(dict)
        self.closed = self.rows_out = self.checksum = 0

    def add(self, trades: list[Trade]) -> None:
        windows, closed = self.windows, self.closed
        for t in trades:
            if (index := t.ts // STEP_MS) < closed:
                continue  # late
            if (totals := windows[index].get(t.symbol)) is None:
                windows[index][t.symbol] = [t.qty, t.price, 1]
            else:
                totals[0] += t.qty
                if t.price < totals[1]:
                    totals[1] = t.price
                totals[2] += 1
        self.close(max(closed, (max(t.ts for t in trades) - DELAY_MS) // STEP_MS))

    def close(self, until: int) -> None:
        self.closed = until
        for index in sorted(index for index in self.windows if index < until):
            out = [(symbol, index * STEP_MS, *v) for symbol, v in self.windows.pop(index).items()]
            self.rows_out += len(out)
            self.checksum += sum(row[2] for row in out)

    def result(self) -> Result:
        self.close(sys.maxsize)
        return Result(self.rows_out, self.checksum)


def compare(module: str, rows: int, url: str, prepare: Callable[[], None]) -> dict[str, float]:
    """Return each engine's mean CPU seconds, with `prepare` called before every run."""

    def run(engine: str) -> Result:
        prepare()
        return result_of([sys.executable, "-m", module, str(rows), engine, url])

    return in_turns(["streamtable", "loop"], run)


def result_of(command: list[str]) -> Result:
    return Result(*json.loads(subprocess.check_output(command)))


def in_turns(
    engines: Iterable[str], run: Callable[[str], Result], peers: Collection[str] = ()
) -> dict[str, float]:
    """Return each engine's mean CPU seconds, once all have given the same answer."""
    results: dict[str, list[Result]] = {engine: [] for engine in engines}
    for turn in range(RUNS):
        for engine, runs in results.items():
            if engine not in peers or turn % (RUNS // PEER_RUNS) == 0:
                runs.append(run(engine))
    answers = {result[:2] for runs in results.values() for result in runs}
    assert len(answers) == 1, f"the engines disagree: {results}"
    return {name: statistics.mean(run.seconds for run in runs) for name, runs in results.items()}


def main(
    measure: Callable[[int], dict[str, float]], engines: Mapping[str, Callable[[str, int], Result]]
) -> None:
    """Measure `ROWS`, or make the one run `ROWS ENGINE URL`."""
    rows, *one_run = sys.argv[1:]
    if one_run:
        engine, url = one_run
        print(json.dumps(timed(lambda: engines[engine](url, int(rows)))))
    else:
        print(measure(int(rows)))
