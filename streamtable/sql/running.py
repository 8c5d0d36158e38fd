"""The forms that the results of a GROUP BY without a window can take."""

import enum
from collections.abc import Callable

from streamtable.api.table import Table
from streamtable.sql.relations import Relation


class Form(enum.Enum):
    """What the reader of a query needs of such a GROUP BY in it."""

    RUNNING = enum.auto()  # a result for each row will do
    FINAL = enum.auto()  # one row for each group: at the end of a finite table, else updating
    UPDATING = enum.auto()  # one row for each group, at every moment


class Definition:
    """A query that others read. It is planned once in each form, and so runs once in each."""

    def __init__(self, plan: Callable[[Form], Relation]) -> None:
        self._plan = plan
        self._planned = {Form.RUNNING: plan(Form.RUNNING)}

    def relation(self, form: Form) -> Relation:
        """Return its result, in which only running results depend on the form."""
        if not self._planned[Form.RUNNING].running:
            form = Form.RUNNING
        if form not in self._planned:
            self._planned[form] = self._plan(form)
        return self._planned[form]


class RunningTable(Table):
    """A query's running results, which another query reads as it would a query of its WITH."""

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition.relation(Form.RUNNING).table._node)
        self._definition = definition
