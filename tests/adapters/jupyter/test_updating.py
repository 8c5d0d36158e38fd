import random
from datetime import UTC, datetime

import numpy
import pytest

import streamtable as st
from streamtable import col
from streamtable.adapters import jupyter
from tests.adapters.jupyter.widgets import cells, picture, status, values
from tests.support import eventually

pytestmark = pytest.mark.usefixtures("no_leaks")

SCORES = st.from_rows([{"k": k, "v": v} for k, v in zip("bdac", (4, 1, 2, 3), strict=True)])


def live_scores():
    inbox = st.inbox({"k": str, "v": int})
    return inbox, inbox.table.latest("k", delete=col("v") == 0)


def note(view):
    return status(view)["text"].partition(" bad · ")[2]


def left_to_right(view):
    return [spot["title"] for spot in sorted(picture(view)["spots"], key=lambda spot: spot["x"])]


async def test_rows_come_change_and_go():
    inbox, scores = live_scores()
    view = jupyter.show(scores)
    await eventually(lambda: note(view) == "0 rows")
    for key, value, shown, count in [
        ("b", 1, "b1", "1 row"),
        ("a", 2, "a2b1", "2 rows"),
        ("b", 3, "a2b3", "2 rows"),
        ("a", 0, "b3", "1 row"),
        ("b", 0, "", "0 rows"),
    ]:
        await inbox.send({"k": key, "v": value})
        await eventually(lambda shown=shown: "".join(cells(view)) == shown)
        assert note(view) == count
    await view.stop()


@pytest.mark.parametrize(
    ("table", "first"),
    [
        (SCORES.latest("k"), [2, 4, 3]),
        (SCORES.latest("k").sort("v"), [1, 2, 3]),
        (SCORES.latest("k").top(9, by="v"), [4, 3, 2]),
        (SCORES.latest("k").top(9, by="v").sort("k", descending=True), [1, 3, 4]),
        (SCORES.latest("k").sort("k").select("v"), [2, 4, 3]),
        (SCORES.latest("k").top(2, by="v", per=col("v") % 2), [4, 2, 3]),
        (SCORES.latest("k").select("v"), [1, 2, 3]),
    ],
)
async def test_the_first_rows_go_by_the_last_order_or_the_key_or_every_column(table, first):
    view = jupyter.show(table, keep=3)
    await view
    assert (values(view), note(view)) == (first, "showing 3 of 4 rows")


async def test_a_row_that_had_no_room_takes_the_place_of_one_that_goes():
    inbox, scores = live_scores()
    view = jupyter.show(scores.sort("v").select("k"), keep=2)
    for key, value in zip("abc", (1, 2, 3), strict=True):
        await inbox.send({"k": key, "v": value})
    await eventually(lambda: (cells(view), note(view)) == (["a", "b"], "showing 2 of 3 rows"))
    await inbox.send({"k": "a", "v": 0})
    await eventually(lambda: (cells(view), note(view)) == (["b", "c"], "2 rows"))
    await inbox.send({"k": "b", "v": 9})  # which changes only the order
    await eventually(lambda: cells(view) == ["c", "b"])
    await view.stop()


async def test_every_picture_is_of_whole_steps():
    chance, totals = random.Random(1), []

    def transfers():
        while len(totals) < 5:
            amount, (giver, taker) = chance.randrange(1000), chance.sample(range(50), 2)
            yield {"legs": [{"k": giver, "v": -amount}, {"k": taker, "v": amount}]}

    legs = st.from_rows(transfers()).explode("legs").select(k=col("legs")["k"], v=col("legs")["v"])
    view = jupyter.show(legs.group_by("k").agg(v=col("v").sum()).select("v"), batch_size=7)
    view._output.widget.observe(lambda _: totals.append(sum(map(int, cells(view)))), "picture")
    await view
    assert set(totals) == {0}
    assert any(values(view))


async def test_only_the_rows_that_are_drawn_leave_the_job():
    rows = st.from_rows({"k": n, "v": -n} for n in range(20_000))
    view = jupyter.show(rows.latest("k").sort("v"))
    await view
    assert values(view, "k") == list(range(19_999, 19_899, -1))
    assert (len(cells(view)), note(view)) == (200, "showing 100 of 20,000 rows")


async def test_a_table_at_rest_is_not_drawn_again(monkeypatch):
    inbox = st.inbox()
    view = jupyter.show(inbox.table.latest("k"))
    for value in (numpy.arange(2), numpy.arange(3)):
        await inbox.send({"k": 1, "v": value, "w": float("nan")})
        await eventually(lambda value=value: str(value) in cells(view))
    drawings = []
    monkeypatch.setattr(view._output, "draw", drawings.append)
    await view.stop()
    assert drawings == []


async def test_pause_holds_the_rows_and_their_count_and_the_last_are_saved():
    inbox, scores = live_scores()
    view = jupyter.show(scores)
    await inbox.send({"k": "gone", "v": 1})
    await eventually(lambda: cells(view) == ["gone", "1"])
    view.pause()
    for key, value in [("gone", 0), ("a", 2), ("b", 3)]:
        await inbox.send({"k": key, "v": value})
    await eventually(lambda: values(view) == [2, 3] and " 4 in" in status(view)["text"])
    assert (cells(view), note(view)) == (["gone", "1"], "1 row")
    await view.stop()
    assert (cells(view), note(view)) == (["a", "2", "b", "3"], "2 rows")
    assert view._output._bundle["text/html"] == picture(view)["markup"]


async def test_a_failure_leaves_the_rows_of_the_steps_before_it():
    inbox = st.inbox({"k": str, "v": str})
    view = jupyter.show(inbox.table.latest("k").select("k", col("v").cast(int)), on_error="raise")
    await inbox.send({"k": "a", "v": "1"})
    await eventually(lambda: cells(view) == ["a", "1"])
    await inbox.send({"k": "a", "v": "many"})
    with pytest.raises(st.Error, match="many"):
        await view
    assert (status(view)["state"], cells(view)) == ("Failed", ["a", "1"])


async def test_a_view_goes_on_from_its_checkpoint(tmp_path):
    for key in "ba":
        inbox, scores = live_scores()
        view = jupyter.show(scores, checkpoint=tmp_path / "store")
        await inbox.send({"k": key, "v": 1})
        await eventually(lambda view=view, key=key: key in cells(view))
        await view.stop()
    assert (values(view, "k"), note(view)) == (["a", "b"], "2 rows")


async def test_a_table_of_one_row_may_have_a_column_named_change():
    view = jupyter.show(SCORES.agg(change=col("v").sum()))
    await view
    assert (cells(view), note(view)) == (["10"], "1 row")


@pytest.mark.parametrize("kind", ["line", "bar", "scatter", "candlestick"])
async def test_a_chart_has_its_categories_in_rank_and_loses_those_that_go(kind):
    inbox, scores = live_scores()
    y = ["v"] * 4 if kind == "candlestick" else "v"
    view = jupyter.plot(scores.top(2, by="v"), x="k", y=y, kind=kind)
    for key, value, names in [("a", 1, "a"), ("b", 2, "ba"), ("c", 3, "cb"), ("b", 0, "ca")]:
        await inbox.send({"k": key, "v": value})
        await eventually(lambda names=names: left_to_right(view) == list(names))
    await view.stop()


@pytest.mark.parametrize("x", [int, lambda day: datetime(2024, 1, day, tzinfo=UTC)])
@pytest.mark.parametrize("given", [list, iter], ids=["typed", "open"])
async def test_a_chart_of_a_table_with_no_order_keeps_the_end_of_its_axis(x, given):
    rows = st.from_rows(given([{"x": x(n), "v": n} for n in (3, 4, 1, 2)]))
    view = jupyter.plot(rows.latest("x"), x="x", y="v", keep=2)
    await view
    assert (values(view), note(view)) == ([3, 4], "showing 2 of 4 rows")


async def test_values_that_cannot_be_compared_are_no_bad_rows():
    rows = st.from_rows([{"x": x, "v": 1} for x in (1, "a", None, 2.5)])
    for view in (jupyter.show(rows.latest("x")), jupyter.plot(rows.latest("x"), x="x", y="v")):
        assert ((await view).bad_rows, len(view.rows)) == (0, 4)
