"""The updating workloads on Pathway, fed through its Python connector, with its default commits."""

from pathlib import Path

import pathway as pw

from benchmarks import records
from benchmarks.common import Job, Result, main
from benchmarks.peers.on_pathway_updating import NumberedTrade, Trade, query, tally


class Feed(pw.io.python.ConnectorSubject):
    def __init__(self, path: Path, numbered: bool) -> None:
        super().__init__()
        self._path, self._numbered = path, numbered

    def run(self) -> None:
        trades = (trade for chunk in records.chunks(self._path, records.Trade) for trade in chunk)
        for arrival, trade in enumerate(trades):
            if self._numbered:
                self.next(symbol=trade.symbol, qty=trade.qty, ts=trade.ts, arrival=arrival)
            else:
                self.next(symbol=trade.symbol, qty=trade.qty)

    @property
    def _deletions_enabled(self) -> bool:
        return False  # which lets Pathway use its cheaper reducers for append-only tables


def run(job: Job) -> Result:
    numbered = job.workload != "board"
    trades = pw.io.python.read(
        Feed(job.trades, numbered), schema=NumberedTrade if numbered else Trade
    )
    return tally(query(job.workload, trades))


if __name__ == "__main__":
    main(run, warms_up=False)
