"""Reads the columns that `--schema` declares."""

import re
from argparse import Namespace
from datetime import date, datetime
from decimal import Decimal

import streamtable as st
from streamtable.connect import brief

_TYPES: dict[str, type] = {
    "BIGINT": int,
    "DOUBLE": float,
    "DECIMAL": Decimal,
    "STRING": str,
    "BOOLEAN": bool,
    "TIMESTAMP": datetime,
    "DATE": date,
    "ANY": object,
}
_SYNONYMS = {"INT": int, "INTEGER": int, "FLOAT": float, "TEXT": str, "VARCHAR": str}
_COLUMN = re.compile(r"\s*(?:`(?P<quoted>(?:[^`]|``)+)`|(?P<name>[^\s,`]+))\s+(?P<type>\w+)\s*,")


def declared(options: Namespace, names: list[str]) -> dict[str, dict[str, type]]:
    """Return the declared columns, by the name of the table."""
    schemas: dict[str, dict[str, type]] = {}
    for spec in options.schema or ():
        name, _, columns = spec.partition("=")
        found = list(_COLUMN.finditer(f"{columns},"))
        if name not in names or "".join(column[0] for column in found) != f"{columns},":
            raise st.PlanError(
                f"--schema takes NAME=COLUMNS, as in '{names[0]}=ts TIMESTAMP, price DOUBLE', "
                f"not {brief(spec)}. The tables are {', '.join(names)}."
            )
        if name in schemas:
            raise st.PlanError(f"--schema is given twice for {name!r}. List its columns in one.")
        schemas[name] = _fields(found)
    return schemas


def _fields(columns: list[re.Match[str]]) -> dict[str, type]:
    fields: dict[str, type] = {}
    for column in columns:
        name = column["name"] or column["quoted"].replace("``", "`")
        kind = (_TYPES | _SYNONYMS).get(column["type"].upper())
        if kind is None:
            raise st.PlanError(
                f"--schema has no type {column['type']}. Use one of {', '.join(_TYPES)}."
            )
        if name in fields:
            raise st.PlanError(f"--schema names the column {name!r} twice.")
        fields[name] = kind
    return fields
