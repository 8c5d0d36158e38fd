import collections
import dataclasses
import enum
import typing
from datetime import UTC, datetime
from decimal import Decimal

import msgspec
import numpy as np
import pandas as pd
import pydantic
import pytest

import streamtable as st
from streamtable import col
from streamtable.types.records import Decoder
from streamtable.types.schema import parse_schema
from tests.expr.evaluation import run


@dataclasses.dataclass
class Data:
    name: str
    size: int | None = 7


class Named(typing.NamedTuple):
    name: str
    size: int | None = 7


class Struct(msgspec.Struct):
    name: str
    size: int | None = 7


class Model(pydantic.BaseModel):
    name: str
    size: int | None = 7


class Typed(typing.TypedDict):
    name: str
    size: int | None


CLASSES = [Data, Named, Struct, Model]
ROW = {"name": "a", "size": 1}


@pytest.mark.parametrize("cls", [dict, collections.OrderedDict, collections.UserDict, *CLASSES])
async def test_rows_of_every_class_come_out_as_dicts(cls):
    async def later():
        yield cls(**ROW)

    for rows, schema in [([cls(**ROW)], None), (iter([cls(**ROW)]), None), (later(), Typed)]:
        [row] = await st.from_rows(rows, schema)
        assert (type(row), row) == (dict, ROW)
    assert await st.from_rows([ROW]).flat_map(lambda row: cls(**row)) == [ROW]


@pytest.mark.parametrize("schema", [{"name": str, "size": int}, Typed, *CLASSES])
def test_a_schema_picks_and_types_the_columns(schema):
    table = st.from_rows([{"size": "1", "name": "a", "extra": 0}, {"size": None}], schema)
    assert table.columns == ["name", "size"]
    assert run(table) == [ROW, {"name": None, "size": None}]
    with pytest.raises(st.PlanError, match="size is int"):
        table.explode("size")


@pytest.mark.parametrize("schema", CLASSES)
def test_a_missing_column_takes_its_classs_default(schema):
    assert run(st.from_rows([{"name": "a"}], schema)) == [{"name": "a", "size": 7}]


@dataclasses.dataclass
class DataWithList:
    tags: list = dataclasses.field(default_factory=lambda: ["new"])


class ModelWithList(pydantic.BaseModel):
    tags: list[str] = ["new"]


@pytest.mark.parametrize("schema", [DataWithList, ModelWithList])
def test_each_row_gets_its_own_copy_of_a_mutable_default(schema):
    first, second = run(st.from_rows([{}, {}], schema))
    assert first == second == {"tags": ["new"]}
    assert first["tags"] is not second["tags"]


@pytest.mark.parametrize(
    ("hint", "given", "expected", "shown"),
    [
        (float, 1, 1.0, "float"),
        (float, "1.5", 1.5, "float"),
        (float, np.float32(1.5), 1.5, "float"),
        (int, np.int64(1), 1, "int"),
        (datetime, pd.Timestamp("2024-01-01"), datetime(2024, 1, 1), "datetime"),
        (datetime, pd.NaT, None, "datetime"),
        (str, "null", "null", "str"),
        (int | float, 1.5, 1.5, "float"),
        (Decimal, "0.10", Decimal("0.10"), "Decimal"),
        (datetime, "2024-01-01T00:00:00Z", datetime(2024, 1, 1, tzinfo=UTC), "datetime"),
        (list[float], ["1", None], [1.0, None], "list"),
        (typing.List, [1], [1], "list"),  # noqa: UP006
        (Data, {"name": "a", "size": "1"}, ROW, "dict"),
        ({"size": int}, {"size": "1"}, {"size": 1}, "dict"),
        (object, {1, 2}, {1, 2}, "object"),
    ],
)
def test_a_value_is_converted_to_its_declared_type(hint, given, expected, shown):
    table = st.from_rows([{"a": given}], {"a": hint})
    assert repr(run(table)) == repr([{"a": expected}])
    assert repr(table) == f"<Table a: {shown}>"


@pytest.mark.parametrize(
    ("hint", "given"),
    [(int, 1.5), (int, "x"), (str, 1), (float, 10**400)],
    ids=lambda value: type(value).__name__,
)
def test_a_value_of_another_type_is_a_bad_row(hint, given):
    with pytest.raises(st.RowError, match=r"does not fit the schema.*\$\.a"):
        run(st.from_rows([{"a": given}], {"a": hint}))


def test_a_list_infers_its_schema_from_all_its_rows():
    table = st.from_rows([{"a": 1, "b": None, "c": 1}] * 2000 + [{"a": 0.5, "c": "x", "d": True}])
    assert repr(table) == "<Table a: float, b: object, c: object, d: bool>"
    assert run(table.where(col("d"))) == [{"a": 0.5, "b": None, "c": "x", "d": True}]


@pytest.mark.parametrize("schema", [{}, ["a"], int, {"a": "int"}, {1: int}, Data("a")], ids=repr)
def test_what_is_no_schema_is_refused(schema):
    with pytest.raises(st.PlanError):
        st.from_rows([], schema)


@pytest.mark.parametrize("name", ["plain", 'a"b', "a\nb", "é"])
def test_json_is_decoded_whatever_a_column_is_called(name):
    decoder = Decoder(parse_schema({name: int}))
    text = msgspec.json.encode({name: 1, "other": 2})
    for records in (
        decoder.json(text),
        decoder.json(b"[%s]" % text),
        decoder.json_lines(text),
        decoder.json_objects([text]),
    ):
        assert list(map(decoder.as_dict, records)) == [{name: 1}]


@pytest.mark.parametrize("name", ["plain", 'a"b'])
def test_exact_decoding_raises_for_a_key_that_the_schema_lacks(name):
    decoder = Decoder(parse_schema({name: int}))
    [record] = decoder.json_lines(msgspec.json.encode({name: 1}), exact=True)
    assert decoder.as_dict(record) == {name: 1}
    with pytest.raises(msgspec.ValidationError, match=r"unknown field .other."):
        decoder.json_lines(b'{"other": 2}', exact=True)


async def test_a_column_of_an_enum_takes_its_members_whatever_their_values():
    Side = enum.Enum("Side", {"BUY": 1, "SELL": 2})
    schema = {"side": Side, "legs": list[Side], "order": {"side": Side}, "other": object}
    row = {"side": Side.BUY, "legs": [Side.SELL], "order": {"side": Side.SELL}, "other": Side.BUY}
    assert await st.from_rows([row], schema) == [row]
    with pytest.raises(st.RowError, match="does not fit"):
        await st.from_rows([{"side": Side.BUY}], {"side": int})


@pytest.mark.parametrize("sort", ["model", "dataclass", "struct"])
async def test_instances_of_nested_classes_become_dicts(sort):
    def define(name, **fields):
        if sort == "model":
            return pydantic.create_model(name, **{n: (hint, ...) for n, hint in fields.items()})
        make = dataclasses.make_dataclass if sort == "dataclass" else msgspec.defstruct
        return make(name, list(fields.items()))

    place = define("Place", city=str)
    trip = define("Trip", home=place, stops=list[place])
    plain, inbox = {"home": {"city": "Oslo"}, "stops": [{"city": "Rome"}]}, st.inbox(trip)
    await inbox.send(trip(home=place(city="Oslo"), stops=[place(city="Rome")]))
    await inbox.send(plain)
    inbox.close()
    assert await inbox.table == [plain, plain]
