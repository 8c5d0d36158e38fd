"""A source decodes only the nested keys that the first steps read. That must not show."""

import json
import random

import pytest

import streamtable as st
from streamtable import col
from streamtable.adapters import files
from streamtable.adapters.files import pieces
from streamtable.types.parts import Parts
from streamtable.types.records import Decoder
from tests.support import at

data = col("data")
ODD = [
    *(None, True, 7, 2.5, -1e400, 10**30, "", " 4", "4.0", "1e3", "007", "nan", "null", "x"),
    *("0.99999999999999999999", "9007199254740993", [], [1], {}, {"bid": "3"}),
]
PICKS = {
    "symbol": data["s"],
    "price": data["p"].cast(float),
    "qty": data["q"].cast(int),
    "bid": data["book"]["bid"].cast(float),
}
QUERIES = {
    "picks": lambda t: t.select("n", **PICKS),
    "a filter first": lambda t: t.where(data["q"].cast(int) > 3).select("n", s=data["s"]),
    "one key in two ways": lambda t: t.select("n", text=data["p"], price=data["p"].cast(float)),
    "the column too": lambda t: t.select("data", **PICKS),
    "an inner object too": lambda t: t.select(book=data["book"], bid=data["book"]["bid"]),
    "all columns kept": lambda t: t.with_columns(**PICKS),
    "the column replaced": lambda t: t.with_columns(data=data["book"]).select(bid=data["bid"]),
    "held, then picked": lambda t: (
        t.where(data["s"].is_not_null()).event_time("n", unit="s").in_time_order().select(**PICKS)
    ),
    "a cast that a filter spares": lambda t: (
        t.select("n", "data").where(col("n") > 3000).select(qty=data["q"].cast(int))
    ),
    "picks in a branch": lambda t: t.select(
        "n", v=st.when(data["s"] == "A").then(data["p"]).otherwise(data["q"]), s=data["s"]
    ),
    "replaced and kept": lambda t: t.with_columns(data=data["s"]).limit(3900).select("n", "data"),
    "an updating table": lambda t: t.select(qty=PICKS["qty"]).group_by("qty").agg(st.count()),
    "two readers": lambda t: t.select("n", v=data["p"]).union(t.select("n", v=data["q"])),
}
OPEN_QUERIES = {
    **QUERIES,
    "flat columns": lambda t: t.where(col("n") > 5).select(twice=col("n") * 2),
    "no column": lambda t: t.select(one=st.lit(1)),
}


@pytest.fixture(autouse=True)
def in_small_slices(monkeypatch):
    """An odd value has its whole slice decoded in full."""
    monkeypatch.setattr(pieces, "SLICE_BYTES", 256)


def messages(chance):
    """Yield more than the first rows, which are always decoded whole."""
    for n in range(4000):
        inner = {"s": "A", "p": f"{n / 8}", "q": str(n % 9), "book": {"bid": n, "ask": 0}, "e": 1}
        row = {"n": n, "data": inner}
        if chance.random() < 0.08:
            place, key = chance.choice([(row, "data"), *((inner, key) for key in inner)])
            place[key] = chance.choice(ODD)
            if chance.random() < 0.1:
                del place[key]
        yield row


def outcome(table):
    # A function for on_error would have every row decoded whole.
    return sorted(map(repr, st.run_sync(table.collect(on_error="skip"))))


def saved(rows, folder):
    (path := folder / "feed.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return path


@pytest.fixture
def decoded(monkeypatch):
    """The classes of the nested values that decoders have made."""
    classes, decode = set(), Decoder.json_lines

    def json_lines(self, *args, **options):
        records = decode(self, *args, **options)
        if self.schema is not None:  # else it is the look at the file's start
            classes.update(map(type, self.column(records, "data")))
        return records

    monkeypatch.setattr(Decoder, "json_lines", json_lines)
    return classes


@pytest.mark.parametrize("kind", [object, dict])
@pytest.mark.parametrize("query", QUERIES)
def test_nested_keys_from_a_file_are_those_of_the_same_dicts(query, kind, tmp_path):
    rows = list(messages(random.Random(query)))
    schema = {"n": int, "data": kind}
    from_file = files.read(saved(rows, tmp_path), schema=schema)
    from_dicts = st.from_rows(rows, schema)
    assert outcome(QUERIES[query](from_file)) == outcome(QUERIES[query](from_dicts))


@pytest.mark.parametrize(("query", "is_picked"), [("picks", True), ("the column too", False)])
def test_only_a_column_that_is_read_by_fixed_keys_is_decoded_in_part(
    query, is_picked, decoded, tmp_path
):
    rows = messages(random.Random(0))
    outcome(QUERIES[query](files.read(saved(rows, tmp_path))))
    assert any(issubclass(cls, Parts) for cls in decoded) == is_picked


class Messages:
    """Decodes as the adapters of brokers and websockets do, and adds the column `n`."""

    def __init__(self, rows):
        self.rows, self.classes = rows, set()

    async def run(self, feed):
        for row in self.rows:
            text = json.dumps({**row, "n": "the message's own", "other": 0})
            try:
                records = feed.decoder.json_objects([text], opaque=True)
            except ValueError:
                records = feed.decoder.json(text)
            feed.decoder.fill(records, "n", row["n"])
            feed.decoder.fill(records, "other", 1)
            self.classes.add(type(records[0]))
            await feed.send_records(records)


@pytest.mark.parametrize("query", OPEN_QUERIES)
def test_keys_of_messages_with_no_schema_are_those_of_the_same_dicts(query):
    rows = list(messages(random.Random(query)))

    async def dicts():
        for row in rows:
            yield {**row, "other": 1}

    from_messages = outcome(OPEN_QUERIES[query](st.from_source(Messages(rows))))
    assert from_messages == outcome(OPEN_QUERIES[query](st.from_rows(dicts())))


@pytest.mark.parametrize(
    ("query", "is_picked"),
    [("picks", True), ("flat columns", True), ("replaced and kept", False)],
)
def test_a_message_is_no_dict_unless_a_step_keeps_it(query, is_picked):
    source = Messages(messages(random.Random(0)))
    outcome(OPEN_QUERIES[query](st.from_source(source)))
    assert any(issubclass(cls, Parts) for cls in source.classes) == is_picked


def test_an_error_shows_the_keys_of_a_message_that_the_query_reads():
    rows = [{"n": at(7), "data": {"s": symbol}} for symbol in ["1"] * 4000 + [[]]]
    table = st.from_source(Messages(rows)).select("n", size=data["s"] + "!")
    with pytest.raises(st.RowError) as caught:
        st.run_sync(table.collect(on_error="raise"))
    assert caught.value.row == {"n": at(7), "data": {"s": []}}


def test_on_error_gets_the_keys_that_the_query_does_not_read(tmp_path):
    rows = [{"data": {"p": "1", "q": qty}} for qty in ["2"] * 4000 + ["x"]]
    bad, table = [], files.read(saved(rows, tmp_path)).select(qty=data["q"].cast(int))
    assert st.run_sync(table.collect("tuples", on_error=bad.append)) == [(2,)] * 4000
    assert [error.row for error in bad] == rows[4000:]
