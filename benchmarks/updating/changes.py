"""The three updating workloads read through `changes()`, which makes each row a step."""

import streamtable as st
from benchmarks.common import Job, Result, main
from benchmarks.updating.viewed import query
from streamtable.adapters import files


async def replay(table: st.Table) -> Result:
    """Tally the rows that the changes leave. A change has its key first and its kind last."""
    width, total, last = len(table.key), table.columns.index("total"), {}
    async for batch in table.changes().batches("tuples"):
        for change in batch:
            last[change[:width]] = change
    totals = [change[total] for change in last.values() if change[-1] != "delete"]
    return Result(len(totals), sum(totals))


def run(job: Job) -> Result:
    return st.run_sync(replay(query(job.workload, files.read(job.trades))))


if __name__ == "__main__":
    main(run, warms_up=False)
