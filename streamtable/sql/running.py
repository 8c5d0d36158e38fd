"""Keeps the results of a running GROUP BY from the steps that would take each as final."""

from collections.abc import Iterable

from sqlglot import exp

from streamtable.plan.base import upstream_first
from streamtable.plan.groups import Running
from streamtable.plan.properties import Replacement
from streamtable.sql.refusals import RefusalError
from streamtable.sql.relations import Relation


class RunningResults:
    """Those that one query makes. A table that it is given counts as plain rows."""

    def __init__(self, given: Iterable[Relation]) -> None:
        self._given = _aggregates_in(given)

    def __contains__(self, relation: Relation) -> bool:
        running = Replacement.RUNNING in relation.table._node.replaces
        return running and not _aggregates_in([relation]) <= self._given

    def refuse(self, relation: Relation, place: exp.Expr) -> None:
        """Refuse the step at `place`, if it would read such results."""
        if relation in self:
            raise RefusalError(
                place,
                "A GROUP BY without a window gives a new result for every row, and cannot take "
                "back the one before, so this would use them all. Aggregate in a window: "
                "FROM TABLE(TUMBLE(...)) GROUP BY window_start, window_end.",
            )


def _aggregates_in(relations: Iterable[Relation]) -> set[int]:
    nodes = upstream_first(relation.table._node for relation in relations)
    # By their outputs, which stay the same object when a plan is copied to give it another time.
    return {id(node.outputs) for node in nodes if isinstance(node, Running) and node.replaces}
