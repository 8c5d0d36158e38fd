"""The joins of a FROM clause."""

from streamtable.sql.refusals import RefusalError


class Joiner:
    """Joins the tables of one SELECT."""

    def __init__(self, select, where, environment, table):
        self.select, self.where = select, where

    def join_all(self, relation):
        """Join each table to those before it."""
        for join in self.select.args.get("joins") or ():
            raise RefusalError(join, "JOIN is not supported.")
        return relation
