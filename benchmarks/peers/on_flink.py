"""Flink SQL through PyFlink: streaming mode, parallelism 1, no row ever reaches Python.

Its time is the CPU time of a warm JVM, less that of the same query on empty files, which is
what it takes to plan a job and to start and stop its cluster.
"""

import os
import tempfile
from pathlib import Path

from pyflink.common import Configuration
from pyflink.java_gateway import get_gateway
from pyflink.table import EnvironmentSettings, TableEnvironment

from benchmarks.common import Job, Result, main

SETTINGS = {
    "parallelism.default": "1",
    "pipeline.object-reuse": "true",
    "table.local-time-zone": "UTC",
    # Only the final tally is a plain GROUP BY, so only it is buffered by these.
    "table.exec.mini-batch.enabled": "true",
    "table.exec.mini-batch.allow-latency": "1 s",
    "table.exec.mini-batch.size": "20000",
    "rest.bind-address": "127.0.0.1",
    "jobmanager.bind-host": "127.0.0.1",
    "taskmanager.bind-host": "127.0.0.1",
}
EVENT_TIME = "rt AS TO_TIMESTAMP_LTZ(ts, 3), WATERMARK FOR rt AS rt - INTERVAL '1' SECOND"
WINDOWED = """
    SELECT symbol, window_start, SUM(qty) AS total, MIN(price) AS val, COUNT(*) AS n
    FROM TABLE({}) GROUP BY symbol, window_start, window_end"""

# Each query yields `total`, which is checksummed, and `val`.
QUERIES = {
    "filter": "SELECT symbol, price * qty AS val, qty AS total, ts FROM trades WHERE qty > 50",
    "tumble": WINDOWED.format("TUMBLE(TABLE trades, DESCRIPTOR(rt), INTERVAL '5' SECOND)"),
    "slide": WINDOWED.format(
        "HOP(TABLE trades, DESCRIPTOR(rt), INTERVAL '5' SECOND, INTERVAL '60' SECOND)"
    ),
    "running": """
        SELECT symbol, SUM(qty) OVER w AS total, MIN(price) OVER w AS val FROM trades
        WINDOW w AS (PARTITION BY symbol ORDER BY pt ROWS UNBOUNDED PRECEDING)""",
    # The Table API's sliding row window first fires after ten rows, not five, hence OVER.
    "count": """
        SELECT symbol, total, val FROM (
            SELECT symbol, n, SUM(qty) OVER w AS total, MIN(price) OVER w AS val
            FROM (
                SELECT *, COUNT(*) OVER (PARTITION BY symbol ORDER BY pt ROWS UNBOUNDED PRECEDING) n
                FROM trades
            )
            WINDOW w AS (PARTITION BY symbol ORDER BY pt ROWS 9 PRECEDING)
        ) WHERE MOD(n, 5) = 0""",
    # Flink scans all of a key's buffered rows for each probe, and cannot align two files. A time
    # bucket in the key keeps that scan short; a quote near an edge goes into both buckets.
    "interval": """
        SELECT t.symbol, t.qty AS total, q.bid AS val
        FROM (SELECT *, ts / 256 AS slot FROM trades) t LEFT JOIN (
            SELECT *, (ts - 10) / 256 AS slot FROM quotes UNION ALL
            SELECT *, (ts + 10) / 256 AS slot FROM quotes WHERE (ts + 10) / 256 > (ts - 10) / 256
        ) q ON t.symbol = q.symbol AND t.slot = q.slot
        AND q.rt BETWEEN t.rt - INTERVAL '0.010' SECOND AND t.rt + INTERVAL '0.010' SECOND""",
}


def run(job: Job) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        empty = Job.over(job.workload, Path(folder))
        empty.trades.touch()
        empty.quotes.touch()
        start_up = tally(empty).seconds
    result = tally(job)
    return result._replace(seconds=result.seconds - start_up)


def tally(job: Job) -> Result:
    start = jvm_seconds()
    clock = EVENT_TIME if job.workload in ("tumble", "slide", "interval") else "pt AS PROCTIME()"
    for path, columns in (job.trades, "price DOUBLE, qty BIGINT"), (job.quotes, "bid DOUBLE"):
        env.drop_temporary_table(path.stem)
        env.execute_sql(f"""
            CREATE TEMPORARY TABLE {path.stem} (symbol STRING, {columns}, ts BIGINT, {clock})
            WITH ('connector' = 'filesystem', 'path' = '{path.as_uri()}', 'format' = 'json')""")
    # Tally inside the JVM; summing `val` stops the optimiser from dropping that column.
    result = env.execute_sql(
        f"SELECT COUNT(*), SUM(total), SUM(val) FROM ({QUERIES[job.workload]})"
    )
    with result.collect() as changes:
        *_, (rows, checksum, _) = (0, 0, 0), *changes
    return Result(rows, checksum, jvm_seconds() - start)


def jvm_seconds() -> float:
    user, system = (jvm / "stat").read_text().split(")")[-1].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


if __name__ == "__main__":
    config = Configuration()
    for key, value in SETTINGS.items():
        config.set_string(key, value)
    env = TableEnvironment.create(
        EnvironmentSettings.new_instance().in_streaming_mode().with_configuration(config).build()
    )
    jvm = Path(get_gateway().jvm.java.io.File("/proc/self").getCanonicalPath())
    main(run)
