"""Flink SQL through PyFlink: streaming mode, parallelism 1, no row ever reaches Python.

Each query runs twice in one JVM. The time is that of the second run, with the JIT warm, by
Flink's own clock: it leaves out start-up, and the CPU that the JVM's other threads use.
"""

from pyflink.common import Configuration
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
    clock = EVENT_TIME if job.workload in ("tumble", "slide", "interval") else "pt AS PROCTIME()"
    for path, columns in (job.trades, "price DOUBLE, qty BIGINT"), (job.quotes, "bid DOUBLE"):
        env.execute_sql(f"""
            CREATE TABLE {path.stem} (symbol STRING, {columns}, ts BIGINT, {clock})
            WITH ('connector' = 'filesystem', 'path' = '{path.as_uri()}', 'format' = 'json')""")
    env.create_temporary_view("results", env.sql_query(QUERIES[job.workload]))
    tally()
    return tally()


def tally() -> Result:
    # Tally inside the JVM; summing `val` stops the optimiser from dropping that column.
    result = env.execute_sql("SELECT COUNT(*), SUM(total), SUM(val) FROM results")
    finished = result.get_job_client().get_job_execution_result()
    with result.collect() as changes:
        *_, (rows, checksum, _) = changes
    return Result(rows, checksum, finished.result().get_net_runtime() / 1000)


if __name__ == "__main__":
    config = Configuration()
    for key, value in SETTINGS.items():
        config.set_string(key, value)
    env = TableEnvironment.create(
        EnvironmentSettings.new_instance().in_streaming_mode().with_configuration(config).build()
    )
    main(run)
