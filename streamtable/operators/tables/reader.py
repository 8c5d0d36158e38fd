"""What the operators that read an updating table share."""

from functools import cached_property
from typing import TypeVar

from streamtable.codegen.scope import Layout, Scope
from streamtable.operators.tables.base import TableOperator
from streamtable.plan import readers

ReaderT = TypeVar("ReaderT", bound=readers.Reader)


class Reader(TableOperator[ReaderT]):
    """An operator that goes by the table's key or, if it has none, by its rows' ids."""

    @cached_property
    def keyed(self) -> bool:
        """Whether the table has a key."""
        return self.node.input.key is not None

    @cached_property
    def held(self) -> Layout:
        """The layout in which it keeps rows."""
        return Layout(self.ports[0].held.columns, identified=True)

    def write_key(self, row: Scope) -> str:
        """Write the computation of the row's key, and return its variable."""
        key = self.node.input.key
        return self.code.assign(f"{row.id}", "key") if key is None else row.key(key).code
