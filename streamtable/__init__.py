"""Stream processing for asyncio: Flink's Table API and outer interval joins, with no JVM.

The public API is what this module lists, `streamtable.functions`, `streamtable.testing`, and
what each adapter in `streamtable.adapters` lists. Everything else may change.
"""

from streamtable.errors import Error, PlanError, RowError
from streamtable.expr.expression import (
    Expr,
    col,
    count,
    is_final,
    lit,
    row_time,
    when,
    window_end,
    window_start,
)
from streamtable.expr.user import UDF, Aggregate, udf
from streamtable.inboxes import Inbox, inbox
from streamtable.joining import JoinContext
from streamtable.operators.process import KeyContext
from streamtable.outboxes import Outbox, outbox, to_json
from streamtable.running import Flow, run, run_sync, start
from streamtable.runtime.feed import Feed, Source
from streamtable.runtime.job import Job
from streamtable.runtime.sinks import Sink, SinkContext
from streamtable.runtime.stats import StageStats, Stats
from streamtable.sources import from_rows, from_source
from streamtable.sql import sql
from streamtable.table import Table

__all__ = [
    "UDF", "Aggregate", "Error", "Expr", "Feed", "Flow", "Inbox", "Job", "JoinContext",
    "KeyContext", "Outbox", "PlanError", "RowError", "Sink", "SinkContext", "Source", "StageStats",
    "Stats", "Table", "col", "count", "from_rows", "from_source", "inbox", "is_final", "lit",
    "outbox", "row_time", "run", "run_sync", "sql", "start", "to_json", "udf", "when", "window_end",
    "window_start",
]  # fmt: skip
