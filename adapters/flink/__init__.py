"""Runs the same tables on an Apache Flink cluster, by translating them to Flink SQL."""

from streamtable.adapters.flink.connectors import connector
from streamtable.adapters.flink.rest import Progress
from streamtable.adapters.flink.running import run
from streamtable.adapters.flink.statements import to_sql

__all__ = ["Progress", "connector", "run", "to_sql"]
