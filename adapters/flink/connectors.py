"""Sources and sinks that only a Flink cluster can open."""

from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Any

from streamtable import Error, Feed, PlanError, SinkContext, Table
from streamtable.connect import Schema, SchemaLike, Write, brief, parse_schema
from streamtable.plan.flow import Scan


@dataclass(frozen=True, eq=False)
class External:
    """A table of a Flink connector. Its options may hold passwords, so they are never shown."""

    schema: Schema
    options: Mapping[str, str] = field(repr=False)

    def __str__(self) -> str:
        return f"flink.connector({self.options['connector']!r})"

    @property
    def reads_files_once(self) -> bool:
        """Whether it is a folder that is not watched for new files."""
        watched = "source.monitor-interval" in self.options
        return self.options["connector"] == "filesystem" and not watched

    async def run(self, feed: Feed) -> None:
        """Refuse to be read by our own engine."""
        raise self.needs_flink()

    def needs_flink(self) -> Error:
        """Make the error for a use outside Flink."""
        return PlanError(f"{self} works only on Flink: await flink.run(table.into(sink)).")


class Connector(Table):
    """What `connector` returns: a table to read, and a sink for `into`."""

    def __init__(self, external: External) -> None:
        kind: Any = "finite" if external.reads_files_once else "live"
        super().__init__(Scan(external, str(external), external.schema, kind))
        self.external = external

    def __str__(self) -> str:
        return str(self.external)

    def open(self, context: SinkContext) -> AbstractAsyncContextManager[Write]:
        """Refuse to be written by our own engine."""
        raise self.external.needs_flink()


def connector(schema: SchemaLike, /, **options: str | float | bool) -> Connector:
    """Name a table of any connector that the cluster has, to read or to write.

    Args:
        schema: Its columns. As a sink, it takes those of the same names.
        options: Flink's own, starting with `connector="kafka"`. Pass names with dots or dashes
            as `**{"properties.bootstrap.servers": "broker:9092"}`.
    """
    if "connector" not in options:
        raise PlanError('flink.connector needs the connector\'s name, as in connector="kafka".')
    return Connector(External(parse_schema(schema), as_text(options)))


def as_text(options: Mapping[str, object]) -> dict[str, str]:
    """Spell the values of Flink options as Flink reads them."""
    for name, value in options.items():
        if not isinstance(value, str | int | float):
            raise PlanError(
                f"The Flink option {brief(name)} must be text, a number or a bool, "
                f"not a {type(value).__name__}."
            )
    return {
        name: str(value).lower() if isinstance(value, bool) else str(value)
        for name, value in options.items()
    }
