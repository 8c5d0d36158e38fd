import enum
import itertools
import math
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import pytest

import streamtable as st
from streamtable.adapters import postgres
from tests.services.postgres.following import failure, mirrored
from tests.support import eventually

ID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
VALUES = [
    ("bool", "t", True),
    ("bool", "f", False),
    ("smallint", "-3", -3),
    ("bigint", "9223372036854775807", 2**63 - 1),
    ("real", "0.1", 0.1),
    ("float8", "0.30000000000000004", 0.1 + 0.2),
    ("float8", "-Infinity", -math.inf),
    ("float8", "NaN", math.nan),
    ("numeric", "1234567890123456789012345678.50", Decimal("1234567890123456789012345678.50")),
    ("numeric", "NaN", Decimal("NaN")),
    ("text", "", ""),
    ("text", None, None),
    ("text", "é\t\\N\n😀'", "é\t\\N\n😀'"),
    ("char(3)", "a", "a  "),
    ("bytea", "\\x005cff", b"\0\\\xff"),
    ("bytea", "", b""),
    ("uuid", ID, UUID(ID)),
    ("json", '{"a": [1, 2.5, null, "é"]}', {"a": [1, 2.5, None, "é"]}),
    ("jsonb", "123456789012345678901234567890", 123456789012345678901234567890),
    ("date", "2024-02-03", date(2024, 2, 3)),
    ("date", "infinity", date.max),
    ("timestamp", "0001-02-03 04:05:06.7", datetime(1, 2, 3, 4, 5, 6, 700_000)),
    ("timestamp", "-infinity", datetime.min),
    ("timestamptz", "1890-02-03 04:05:06+02", datetime(1890, 2, 3, 2, 5, 6, tzinfo=UTC)),
    ("timestamptz", "infinity", datetime.max.replace(tzinfo=UTC)),
    ("time", "04:05:06.000007", time(4, 5, 6, 7)),
    ("timetz", "04:05+05:30", time(4, 5, tzinfo=timezone(timedelta(minutes=330)))),
    ("interval", "0", timedelta()),
    ("interval", "P1Y2M-3DT100H0.5S", timedelta(365 + 60 - 3, hours=100, seconds=0.5)),
    ("interval", "P-1DT-1.25S", timedelta(-1, -1.25)),
    ("int[]", "{{1,NULL},{3,4}}", [[1, None], [3, 4]]),
    ("int[]", "[0:1]={7,8}", [7, 8]),
    ("int[]", "{}", []),
    ("text[]", r'{"a,b","NULL",NULL,"","\"{\\}",é}', ["a,b", "NULL", None, "", '"{\\}', "é"]),
    ("timestamptz[]", '{"2024-02-03 04:05+01"}', [datetime(2024, 2, 3, 3, 5, tzinfo=UTC)]),
    ("bytea[]", r'{"\\x01"}', [b"\1"]),
    ("jsonb[]", r'{"{\"a\": 1}"}', [{"a": 1}]),
    ("box[]", "{(1,1),(0,0);(2,2),(1,1)}", ["(1,1),(0,0)", "(2,2),(1,1)"]),
    ("mood", "glad", "glad"),
    ("mood[]", "{glad}", ["glad"]),
    ("positive", "5", 5),
    ("positives", "{5}", [5]),
    ("inet", "10.0.0.1", "10.0.0.1"),
    ("daterange", "[2024-02-03,2024-02-05]", "[2024-02-03,2024-02-06)"),
    ("money", "1234.5", "$1,234.50"),
]  # fmt: skip
ODD_SETTINGS = {
    "DateStyle": "'German, DMY'",
    "TimeZone": "'Asia/Kathmandu'",
    "IntervalStyle": "sql_standard",
    "extra_float_digits": "-5",
    "bytea_output": "escape",
    "client_encoding": "LATIN1",
}


async def test_a_value_is_the_same_from_the_snapshot_the_log_and_a_checkpoint(database, tmp_path):
    columns = ", ".join(f"c{n} {kind}" for n, (kind, _, _) in enumerate(VALUES))
    database.run(
        "CREATE TYPE mood AS ENUM ('glad'); CREATE DOMAIN positive AS int CHECK (VALUE > 0);"
        f"CREATE DOMAIN positives AS positive[]; CREATE TABLE items (id int PRIMARY KEY, {columns})"
    )
    database.run(f"INSERT INTO items VALUES (1{', %s' * len(VALUES)})", *(v[1] for v in VALUES))
    for name, value in ODD_SETTINGS.items():
        database.run(f"ALTER DATABASE {database.name} SET {name} = {value}")
    names = ", ".join(f"c{n}" for n in range(len(VALUES)))
    expected = [[repr(value) for _, _, value in VALUES]] * 3
    options = {"checkpoint": tmp_path / "state.db"}

    def shown(view):
        return [list(map(repr, row.values()))[1:] for row in view.rows()]

    async with mirrored(database, options=options) as mirror:
        database.run(f"INSERT INTO items SELECT n, {names} FROM items, generate_series(2, 3) n")
        database.run("UPDATE items SET id = 4 WHERE id = 3")
        await eventually(lambda: 4 in mirror.view)
        assert shown(mirror.view) == expected
    async with mirrored(database, options=options) as mirror:
        assert shown(mirror.view) == expected
        assert mirror.snapshots == 0


@pytest.mark.parametrize(
    ("kind", "first", "second"), [("int[]", "{1}", "{2}"), ("jsonb", "[]", "{}")]
)
async def test_a_key_that_is_an_array_or_json_must_be_read_as_text(database, kind, first, second):
    database.run(
        f"CREATE TABLE items (id {kind} PRIMARY KEY); INSERT INTO items VALUES ('{first}')"
    )
    with pytest.raises(st.Error, match="Declare it as str"):
        postgres.read(database.dsn, "items")
    async with mirrored(database, schema={"id": str}) as mirror:
        database.run("UPDATE items SET id = %s", second)
        await mirror.shows((second,))


class Mood(enum.Enum):
    GLAD = "glad"


@dataclass
class Item:
    price: float
    id: int
    mood: Mood
    day: str
    units: Decimal


async def test_a_schema_narrows_orders_and_converts_the_columns(database, tmp_path):
    database.run(
        "CREATE TABLE items (id numeric PRIMARY KEY, unread text, units int, price numeric, "
        "mood text, day date);"
        "INSERT INTO items VALUES (1.0, 'x', 3, 2.50, 'glad', '0044-03-15 BC')"
    )
    rest = Mood.GLAD, "0044-03-15 BC", Decimal(3)
    async with mirrored(database, schema=Item, options={"checkpoint": tmp_path / "s.db"}) as mirror:
        assert repr(tuple(mirror.view[1].values())) == repr((2.5, 1, *rest))
        database.run("UPDATE items SET price = 4")
        await mirror.shows((4.0, 1, *rest))


async def test_text_of_any_length_keeps_to_its_column_in_the_log(database):
    database.run("CREATE TABLE items (id int PRIMARY KEY, a text, b text)")
    # The log marks text with a t, whose code is 116, and then gives its length in four bytes.
    texts = [None, "n", *("t" * length for length in (0, 1, 116, 255, 256, 116 * 256))]
    rows = [(id, *pair) for id, pair in enumerate(itertools.product(texts, repeat=2))]
    async with mirrored(database) as mirror:
        with database.connect() as connection:
            for row in rows:
                connection.execute("INSERT INTO items VALUES (%s, %s, %s)", row)
        await mirror.shows(*rows)


async def test_a_value_that_python_lacks_is_a_bad_row_and_null_if_skipped(database):
    database.run(
        "CREATE TABLE items (id int PRIMARY KEY, day date, at time);"
        "INSERT INTO items VALUES (1, '10000-01-01', '1:00')"
    )
    message = await failure(postgres.read(database.dsn, "items"))
    assert "'10000-01-01' in its column 'day'" in message
    assert "as str in schema=" in message
    bad = []
    async with mirrored(database, options={"on_error": bad.append}) as mirror:
        database.run("INSERT INTO items VALUES (2, '2024-01-01', '24:00'), (3, NULL, NULL)")
        await mirror.shows((1, None, time(1)), (2, date(2024, 1, 1), None), (3, None, None))
    assert [error.row["id"] for error in bad] == ["1", "2"]


async def test_a_key_that_python_lacks_is_never_skipped(database):
    database.run(
        "CREATE TABLE items (day date PRIMARY KEY); INSERT INTO items VALUES ('10000-01-01')"
    )
    assert "In the key of" in await failure(postgres.read(database.dsn, "items"), on_error="skip")


async def test_the_plan_knows_the_columns_and_the_key(database):
    database.run(
        "CREATE TABLE items (a text, b int, c timestamptz, PRIMARY KEY (b, a) INCLUDE (c))"
    )
    table = postgres.read(database.dsn, "items")
    assert (table.updating, table.key) == (True, ("b", "a"))
    with pytest.raises(st.PlanError):
        table.select(st.col("a") - st.col("c"))
