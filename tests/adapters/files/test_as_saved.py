"""Files as people save, type and paste them give what a clean file does, or say why not."""

import json
from datetime import UTC, date, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamtable as st
from streamtable import col
from streamtable.adapters import files

BODY = "2024-03-13,Paris,1.5,2\n2024-03-13,Paris,2.5,3\n2024-03-14,Lyon,4.5,10\n"
HEADER = "day,city,price,qty\n"
SCHEMA = {"day": date, "city": str, "price": float, "qty": int}
ROWS = [
    {"day": date(2024, 3, 13), "city": "Paris", "price": 1.5, "qty": 2},
    {"day": date(2024, 3, 13), "city": "Paris", "price": 2.5, "qty": 3},
    {"day": date(2024, 3, 14), "city": "Lyon", "price": 4.5, "qty": 10},
]
SHEETS = {
    "capitals": (HEADER.upper() + BODY, ""),
    "title case": (HEADER.title() + BODY, ""),
    "joined end to end": (
        "\ufeff"
        + HEADER
        + BODY.replace("\n2024-03-14", f"\n\x1a\ufeff{HEADER}2024-03-14")
        + "\x1a",
        "",
    ),
    "fence": (f"```csv\n{HEADER}{BODY}```\n", ""),
    "wide digits": (
        HEADER + BODY.replace("1.5", "\uff11\uff0e\uff15").replace("10", "\uff11\uff10"),
        "",
    ),
    "totals": (HEADER + BODY + "Total,,8.5,15\n", "line 5, holds totals"),
    "totals under text": (HEADER + BODY + "\n,TOTAL:,8.5,\n\n", "line 6, holds totals"),
    "units": (HEADER + ",,EUR/m2,-\n" + BODY, "line 2, holds units"),
}


def run(table, **options):
    return st.run_sync(table.collect(**options))


@pytest.mark.parametrize("schema", [None, SCHEMA], ids=["inferred", "declared"])
@pytest.mark.parametrize("sheet", SHEETS)
def test_a_sheet_gives_the_windows_of_a_clean_one_and_says_what_it_skips(
    sheet, schema, save, caplog
):
    text, warning = SHEETS[sheet]
    days = files.read(save("a.csv", text), schema=schema).event_time("day").group_by("city")
    totals = days.time_window("1d").select(
        "city", st.window_start(), (col("price") * col("qty")).sum()
    )
    assert run(totals) == [
        {"city": "Paris", "window_start": datetime(2024, 3, 13, tzinfo=UTC), "price_sum": 10.5},
        {"city": "Lyon", "window_start": datetime(2024, 3, 14, tzinfo=UTC), "price_sum": 45.0},
    ]
    assert warning in caplog.text if warning else not caplog.text


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("name,staff\nShell,90\nBP,70\nTotal,100\n", {}),
        ("age,n\n1,5\nTotal,5\n1,6\nTotal,6\n", {}),
        ("k,n\na,1\nb,2\nTotal,3\n", {"header": 1}),
        ("k,a,b\nParis,about,few\nLyon,1,2\nNice,3,4\n", {}),
        ("a,b\n#REF!,#REF!\n1,2\n3,4\n", {}),
        ("a,b\n-,-\n1,2\n3,4\n", {}),
    ],
    ids=["company", "category", "header given", "dirty", "errors", "dashes"],
)
def test_a_row_that_may_be_data_is_kept(text, options, save):
    assert len(run(files.read(save("a.csv", text), **options))) == text.count("\n") - 1


@pytest.mark.parametrize("totals", ["Total,,7", ",Total,7"])
def test_totals_are_found_far_below_the_sample(totals, save, caplog):
    path = save("a.csv", "k,day,n\n" + "a,2024-03-13,1\n" * 17_000 + totals + "\n")
    assert run(files.read(path).agg(col("n").sum())) == [{"n_sum": 17_000}]
    assert "line 17002, holds totals" in caplog.text


def test_totals_that_do_not_add_up_are_kept_with_a_warning(save, caplog):
    assert len(run(files.read(save("a.csv", "k,n\na,0.3\nb,0.3\nTotal,0.7\n")))) == 3
    assert "line 4, is read as a row" in caplog.text


def test_day_numbers_are_times_only_where_a_schema_says_so(save, caplog):
    path = save("a.csv", "at,day\n45361.3958333333,45361\n")  # 45292 is 1 January 2024
    assert run(files.read(path)) == [{"at": 45361.3958333333, "day": 45361}]
    assert run(files.read(path, schema={"at": datetime, "day": date})) == [
        {"at": datetime(2024, 3, 10, 9, 30), "day": date(2024, 3, 10)}
    ]
    assert "day numbers" in caplog.text


def test_names_keep_their_case_until_a_query_has_them_in_another(save):
    table = files.read(save("a.csv", HEADER.upper() + BODY))
    assert table.where(col("QTY") > 0).columns == ["DAY", "CITY", "PRICE", "QTY"]
    assert run(table.where(col("qty") > 0)) == ROWS
    assert table.drop("qty").columns == ["day", "city", "price"]
    assert table.group_by(city=col("QTY")).agg().columns == ["city"]
    regions = files.read(save("b.csv", "City,region\nLyon,east\n"))
    assert run(table.lookup(regions, on="city", how="inner")) == [ROWS[2] | {"region": "east"}]
    assert len(run(table.join(regions, on="city").unbounded())) == 1


def test_a_name_that_two_columns_have_in_other_cases_is_refused(save):
    table = files.read(save("a.csv", "TS,ID,Id\n1,2,3\n"))
    for each in table, table.where(col("ts") > 0):
        with pytest.raises(st.PlanError, match="no column 'id'"):
            each.select("id")


def _write(path, row):
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist([row]), path)
    elif path.suffix == ".csv":
        path.write_text(f"{','.join(row)}\n{','.join(map(str, row.values()))}\n")
    else:
        path.write_text(json.dumps(row) + "\n")


@pytest.mark.parametrize("schema", [None, {"qty": int}], ids=["inferred", "declared"])
@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_the_files_of_a_glob_may_differ_in_letter_case(suffix, schema, tmp_path, caplog):
    for number, name in enumerate(["qty", "QTY", "Qty"]):
        _write(tmp_path / f"{number}.{suffix}", {name: number})
    assert run(files.read(tmp_path / "*", schema=schema)) == [{"qty": n} for n in range(3)]
    assert not caplog.text


def test_single_letters_in_json_differ_by_case(save):
    assert run(files.read(save("a.jsonl", '{"T": 1}\n'), schema={"t": int})) == [{"t": None}]


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_text_has_the_columns_of_its_folders_if_a_schema_names_them(suffix, tmp_path, caplog):
    _write(tmp_path / "year=2023" / f"a.{suffix}", {"qty": 1})
    _write(tmp_path / "year=2024" / f"a.{suffix}", {"qty": 2, "year": 1999})
    table = files.read(tmp_path / "*" / "*", schema={"year": int, "qty": int})
    assert run(table) == [{"year": 2023, "qty": 1}, {"year": 1999, "qty": 2}]
    assert not caplog.text
    assert files.read(tmp_path / "year=2023" / "*").columns == ["qty"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.jsonl", '```jsonl\n{"v": "a,} // b"}\n{"v": "c"}\n```\n'),
        ("a.jsonl", '# by hand\n{"v": "a,} // b"} // first\n// {"v": "old"}\n{"v": "c",},\n'),
        ("a.json", '```json\n[{"v": "a,} // b"},\n {"v": "c"}]\n```\n'),
        ("a.json", '/* {"v": 0}\n */ [{"v": "a,} // b", // 5" {\n },\n {"v": "c"},\n] // end'),
    ],
)
def test_json_may_have_comments_trailing_commas_and_a_fence(name, text, save):
    assert run(files.read(save(name, text))) == [{"v": "a,} // b"}, {"v": "c"}]


def test_a_row_that_is_commented_out_is_said(save, caplog):
    assert run(files.read(save("a.jsonl", '{"v": 1}\n//{"v": 2}\n'))) == [{"v": 1}]
    assert "line 2, is a comment" in caplog.text


@pytest.mark.parametrize("schema", [None, {"v": float, "s": str}], ids=["inferred", "declared"])
def test_words_for_null_among_json_numbers_are_null(schema, save, caplog):
    path = save("a.jsonl", '{"v": 1.5, "s": "NA"}\n{"v": "n/a", "s": "n/a"}\n')
    assert run(files.read(path, schema=schema)) == [{"v": 1.5, "s": "NA"}, {"v": None, "s": "n/a"}]
    assert "line 2, has text" in caplog.text
    assert run(files.read(path, null_values=[]))[1]["v"] == "n/a"


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", "k,v\na,$1.50\n", r"units, as in '\$1.50'"),
        ("a.jsonl", '{"v": "1.5"}', "in quotes"),
    ],
)
def test_a_sum_of_text_says_why_it_is_text(name, text, cause, save, caplog):
    with pytest.raises(st.PlanError, match=cause):
        files.read(save(name, text)).select(col("v").sum())
    assert not caplog.text
