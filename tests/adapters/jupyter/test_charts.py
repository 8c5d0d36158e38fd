import re
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from xml.etree import ElementTree
from zoneinfo import ZoneInfo

import numpy
import pandas
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as some

from streamtable.adapters.jupyter.axes import axis_for
from streamtable.adapters.jupyter.charts import KINDS, ChartPainter
from streamtable.adapters.jupyter.marks import FALLING, RISING

MARKUP = '<img src=x onerror="alert(1)">'
NOON = datetime(2024, 3, 1, 12, tzinfo=UTC)
PRICES = ("open", "high", "low", "close")


def painter(kind, y=("y",), by=(), x="x", title=None, ordered=False):
    return ChartPainter(kind, x, y, by, title, 260, ordered)


def draw(kind, rows, **options):
    return painter(kind, **options).paint(rows, 800)


def elements(picture, tag="*"):
    return ElementTree.fromstring(picture.markup).findall(f".//{{*}}{tag}")


def texts(picture):
    return [text.text for text in elements(picture, "text")]


def level(picture, label):
    """Return the height of the grid line that has this label."""
    [text] = [
        t for t in elements(picture, "text") if (t.text, t.get("text-anchor")) == (label, "end")
    ]
    return pytest.approx(float(text.get("y")) - 4, abs=0.2)


def extent(rect):
    return float(rect.get("y")), float(rect.get("y")) + float(rect.get("height"))


def boxes(picture):
    return [rect for rect in elements(picture, "rect") if rect.get("rx") == "1"]


def test_bars_reach_from_zero_to_their_value_on_the_axis():
    picture = draw("bar", [{"x": "a", "y": 60}, {"x": "b", "y": -20}, {"x": "c", "y": 0}])
    assert [extent(rect) for rect in boxes(picture)] == [
        (level(picture, "60"), level(picture, "0")),
        (level(picture, "0"), level(picture, "-20")),
    ]


def test_bars_with_one_x_stand_side_by_side():
    rows = [{"x": 1, "y": 5, "k": key} for key in "ab"]
    first, second = boxes(draw("bar", rows, by=("k",)))
    assert float(first.get("x")) + float(first.get("width")) <= float(second.get("x"))


def test_bars_that_cover_others_are_counted():
    rows = [{"x": 1, "y": 5, "k": key} for key in "abc"]
    assert draw("bar", rows).note.startswith("2 drawn over others")
    assert draw("bar", rows, by=("k",)).note == ""


def test_every_ranked_bar_has_its_name_even_if_cut():
    rows = [{"x": f"{letter} has a very long name", "y": 1} for letter in "JIHGFEDCBA"]
    names = [text for text in texts(draw("bar", rows, ordered=True)) if text.endswith("…")]
    assert [name[:5] for name in names] == [row["x"][:5] for row in rows]


@pytest.mark.parametrize(("opening", "closing", "colour"), [(20, 40, RISING), (40, 20, FALLING)])
def test_a_candle_has_its_wick_and_body_at_its_prices(opening, closing, colour):
    row = {"x": NOON, "open": opening, "high": 60, "low": 10, "close": closing}
    picture = draw("candlestick", [row], y=PRICES)
    wick, body = boxes(picture)
    assert extent(wick) == (level(picture, "60"), level(picture, "10"))
    assert extent(body) == (level(picture, "40"), level(picture, "20"))
    assert body.get("fill") == colour
    [spot] = picture.spots
    assert spot.title == "2024-03-01 12:00:00"
    assert {r.label: r.text for r in spot.readings} == {name: str(row[name]) for name in PRICES}


def test_each_series_of_candles_has_a_panel_up_to_a_limit():
    rows = [{"x": 1, "k": key, **dict.fromkeys(PRICES, 1)} for key in "abcdefgh"]
    picture = draw("candlestick", rows, y=PRICES, by=("k",))
    assert len({spot.top for spot in picture.spots}) == 6
    assert picture.note == "2 more series than the 6 drawn"


def test_a_line_goes_from_left_to_right_and_breaks_at_a_null():
    values = {4: 40, 1: 10, 3: None, 2: 20, 5: 50}
    picture = draw("line", [{"x": x, "y": y} for x, y in values.items()])
    [path] = [path.get("d") for path in elements(picture, "path") if path.get("fill") == "none"]
    runs = [[float(point.split(",")[1]) for point in run.split()] for run in path.split("M")[1:]]
    assert runs == [
        [level(picture, label) for label in run] for run in (["10", "20"], ["40", "50"])
    ]


def test_several_y_columns_are_series_in_the_legend_and_the_tooltip():
    picture = draw("line", [{"x": 1, "bid": 9.5, "ask": 10.25}], y=("bid", "ask"))
    assert {"bid", "ask"} <= set(texts(picture))
    assert {r.label: r.text for r in picture.spots[0].readings} == {"bid": "9.50", "ask": "10.25"}


def test_a_series_keeps_its_colour_as_others_come_and_go():
    chart = painter("line", by=("k",))

    def colours(keys):
        [spot] = chart.paint([{"x": 1, "y": 1, "k": key} for key in keys], 800).spots
        return {reading.label: reading.colour for reading in spot.readings}

    before, after = colours("bc"), colours("acd")
    assert before["c"] == after["c"]
    assert len(set(after.values())) == 3


def test_rows_that_cannot_be_drawn_are_counted():
    values = [(1, 1), (None, 2), (3, "three"), (4, float("nan")), (5, Decimal("5.5"))]
    picture = draw("bar", [{"x": x, "y": y} for x, y in values])
    assert len(boxes(picture)) == 2
    assert picture.note == "3 not drawn: null or unfit in x, y"


@pytest.mark.parametrize("kind", KINDS)
def test_values_and_names_stay_text(kind):
    row = {MARKUP: MARKUP[:20], "y": 1, "k": MARKUP}
    y = ("y",) * (4 if kind == "candlestick" else 1)
    picture = draw(kind, [row], x=MARKUP, y=y, by=("k",), title=MARKUP)
    assert texts(picture).count(MARKUP) == 3  # the title, the series and the axis's name
    assert MARKUP[:20] in texts(picture)
    assert not elements(picture, "img")


@pytest.mark.parametrize(
    ("low", "high", "labels"),
    [
        (0, 100, "0|20|40|60|80|100"),
        (1, 3, "1|2|3"),
        (0.05, 0.35, "0.1|0.2|0.3"),
        (43_210.0, 43_390.0, "43,250|43,300|43,350"),
        (0, 2_400_000, "0|0.5M|1M|1.5M|2M"),
        (NOON, NOON + timedelta(seconds=0.9), "|".join(f"12:00:00.{n}00" for n in range(0, 9, 2))),
        (NOON, NOON + timedelta(seconds=59), "12:00:00|12:00:15|12:00:30|12:00:45"),
        (NOON, NOON + timedelta(hours=20), "12:00|18:00|Mar 2|06:00"),
        (date(2024, 3, 1), date(2024, 3, 2), "Mar 1|Mar 2"),
        (date(2024, 3, 1), date(2024, 3, 29), "Mar 4|Mar 11|Mar 18|Mar 25"),
        (date(2023, 10, 15), date(2024, 2, 20), "Nov|Dec|2024|Feb"),
        (date(2001, 5, 1), date(2021, 5, 1), "2005|2010|2015|2020"),
        (
            NOON,
            (NOON + timedelta(hours=2)).astimezone(ZoneInfo("Asia/Tokyo")),
            "21:00|21:30|22:00|22:30|23:00",
        ),
    ],
)
def test_an_axis_labels_round_values(low, high, labels):
    assert "|".join(label for _, label in axis_for([low, high]).ticks(5)) == labels


def test_a_time_axis_puts_its_labels_on_windows():
    axis = axis_for([NOON + timedelta(seconds=n) for n in range(0, 61, 10)])
    assert [label for _, label in axis.ticks(5)] == ["12:00:00", "12:00:30", "12:01:00"]


def test_categories_of_any_types_are_sorted_with_nulls_last():
    values = [None, "b", Decimal("sNaN"), numpy.int64(10), "a", Decimal(9), "c", "c"]
    labels = [label for _, label in axis_for(values).ticks(5)]
    assert labels == ["9", "10", "a", "b", "c", "sNaN", "null"]


@pytest.mark.parametrize(
    ("xs", "titles"),
    [
        ([1700000000.001, 1700000000.002], ["x 1,700,000,000.001", "x 1,700,000,000.002"]),
        (
            [NOON, NOON + timedelta(microseconds=5)],
            ["2024-03-01 12:00:00.000000", "2024-03-01 12:00:00.000005"],
        ),
        (
            [datetime(2023, 11, 5, 1, fold=f, tzinfo=ZoneInfo("America/New_York")) for f in (0, 1)],
            ["2023-11-05 01:00:00 EDT", "2023-11-05 01:00:00 EST"],
        ),
    ],
)
def test_tooltips_tell_close_places_apart(xs, titles):
    assert [spot.title for spot in draw("line", [{"x": x, "y": 1} for x in xs]).spots] == titles


def test_a_large_value_beside_a_small_one_gains_no_false_digits():
    [spot] = draw("bar", [{"x": 1, "a": 1e12 + 0.1, "b": 0.00001234567}], y=("a", "b")).spots
    assert [r.text for r in spot.readings] == ["1,000,000,000,000.10000000000", "0.00001234567"]


@pytest.mark.parametrize(
    ("asked", "shown"),
    [
        ((20, 30), (20, 30)),
        ((20, 20), (20, 21)),
        ((-90, -80), (-1.2, 8.8)),
        ((-9, 900), (-1.2, 101.2)),
    ],
)
def test_a_span_is_kept_within_the_rows_and_no_shorter_than_a_step(asked, shown):
    picture = painter("scatter").paint([{"x": x, "y": x} for x in range(101)], 800, asked)
    assert picture.plot.shown == pytest.approx(shown)  # with 1.2% of room at each end
    assert picture.note == ""


def test_a_zoomed_line_runs_to_its_points_out_of_sight_and_the_y_axis_fits_them():
    rows = [{"x": x, "y": y} for x, y in [(0, 9000), (1, 10), (10, 20), (20, 30), (21, 9000)]]
    picture = painter("line").paint(rows, 800, (5, 15))
    assert [spot.title for spot in picture.spots] == ["x 1", "x 10", "x 20"]
    assert picture.spots[1].readings[0].y == level(picture, "20")


def test_a_zoomed_axis_names_only_the_days_and_categories_in_sight():
    days = axis_for([NOON + timedelta(hours=n) for n in range(100)])
    days.zoom((days.low + 86_400, days.low + 90_000))
    assert days.detail == "2024-03-02 UTC"
    names = axis_for([f"n{n:03}" for n in range(500)])
    names.zoom((100.5, 103.5))
    assert [label for _, label in names.ticks(5)] == ["n101", "n102", "n103"]


KINDS_OF_VALUE = [
    some.floats(),
    some.integers() | some.just(10**400),
    some.decimals(),
    some.datetimes(timezones=some.sampled_from([None, UTC, ZoneInfo("America/New_York")])),
    some.dates(),
    some.sampled_from([pandas.NaT, pandas.NA, pandas.Timestamp(NOON), numpy.int64(3)]),
    some.text(some.characters(), max_size=4),
    some.none() | some.booleans() | some.lists(some.integers(), max_size=2),
]
COLUMNS = some.sampled_from([*KINDS_OF_VALUE, some.one_of(KINDS_OF_VALUE)])


@settings(max_examples=200, deadline=None, suppress_health_check=list(HealthCheck))
@given(some.sampled_from(list(KINDS)), COLUMNS, COLUMNS, COLUMNS, some.data())
def test_any_values_give_a_well_formed_picture(kind, x, y, k, data):
    rows = data.draw(some.lists(some.fixed_dictionaries({"x": x, "y": y, "k": k}), max_size=5))
    chart = painter(kind, y=("y",) * (4 if kind == "candlestick" else 1), by=("k",))
    pictures = [picture := chart.paint(rows, 800)]
    assert all(0 <= spot.x <= 800 and 0 <= spot.top <= spot.bottom for spot in picture.spots)
    if picture.plot:
        ends = [data.draw(some.floats(*picture.plot.whole)) for _ in range(2)]
        pictures.append(chart.paint(rows, 800, (min(ends), max(ends))))
    places = [value for p in pictures for e in elements(p) for value in e.attrib.values()]
    assert not [value for value in places if re.search("nan|inf|None", value)]
