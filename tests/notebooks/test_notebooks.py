import json
import re

import duckdb
import pandas
import pytest
from nbformat.v4 import new_code_cell

from tests.notebooks.running import NOTEBOOKS, execute, outputs, read
from tests.support import ROOT, real_data

pytestmark = pytest.mark.timeout(300)
every_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def named(word):
    [path] = [path for path in NOTEBOOKS if word in path.name]
    return read(path)


def results(notebook):
    """Return what each cell shows: text, a table or a picture. A view left unsaved is text."""

    def kind(output):
        types = " ".join(output.get("data", {}))
        return "picture" if "image/" in types else "table" if "html" in types else "text"

    return [{kind(output) for output in cell.get("outputs", [])} for cell in notebook.cells]


def printed(notebook):
    return "".join(output.text for output in outputs(notebook) if output.get("name") == "stdout")


@every_notebook
def test_a_notebook_runs_and_shows_what_is_stored_in_it(path):
    stored, fresh = read(path), execute(read(path))
    assert results(fresh) == results(stored)
    assert printed(fresh) == printed(stored)
    for cell, before in zip(fresh.cells, stored.cells, strict=True):
        if re.search(r"await jupyter\.show\((?!live)", cell.source):
            assert cell.outputs[-1].data["text/html"] == before.outputs[-1].data["text/html"]


@every_notebook
def test_a_stored_notebook_shows_its_results_with_no_kernel(path):
    notebook = read(path)
    for cell, kinds in zip(notebook.cells, results(notebook), strict=True):
        if cell.cell_type == "code":
            assert cell.execution_count is not None
            assert "picture" in kinds or "jupyter.plot(" not in cell.source
            assert "table" in kinds or "jupyter.show(" not in cell.source
    types = {kind for output in outputs(notebook) for kind in output.get("data", {})}
    assert types <= {"text/plain", "text/html", "image/png"}


@every_notebook
def test_a_notebook_names_no_place_outside_its_folder(path):
    notebook = read(path)
    for output in outputs(notebook):
        output.get("data", {}).pop("image/png", None)
    assert not re.search(rf"{re.escape(str(ROOT))}|/tmp/|/home/|site-packages|\.\./", str(notebook))
    assert all(
        (path.parent / link).exists()
        for link in re.findall(
            r"\]\((.*?)\)",
            str([cell.source for cell in notebook.cells if cell.cell_type == "markdown"]),
        )
    )


def test_the_late_flights_are_those_that_duckdb_finds(tmp_path):
    notebook, listed = named("late"), tmp_path / "departures.jsonl"
    source = f"open({str(listed)!r}, 'w').write('\\n'.join(map(st.to_json, departures)));"
    notebook.cells.append(new_code_cell(source))
    text = printed(execute(notebook))
    [(late, total)] = duckdb.sql(
        """
        with flights as (
            select epoch(scheduled::timestamptz) as time, row_number() over () as arrival
            from read_json($path, columns = {scheduled: varchar})
        ), seen as (select time, max(time) over (order by arrival) as watermark from flights)
        select count(*) filter (time - time % 3600 + 3600 <= watermark), count(*) from seen
        """,
        params={"path": str(listed)},
    ).fetchall()
    assert f"{late:,} of {total:,} flights were late." in text
    assert f"with {total:,} flights in all." in text


def test_the_candle_notebook_reads_the_real_exchange_with_one_line_changed():
    notebook, recording = named("candles"), real_data("binance-futures-ws-2021-07-22.log.gz")
    notebook.cells = [cell for cell in notebook.cells if "asyncio.sleep" not in cell.source]
    line = f"url = websocket.replay({str(recording)!r}, speed=None)"
    notebook.cells[1].source = re.sub(r"(?m)^url = .*", line, notebook.cells[1].source)
    check = """
        ends = await asyncio.gather(board, chart, race)
        print([stats.bad_rows + stats.late_rows for stats in ends])
        print({row["symbol"]: row["trades"] for row in board.rows})
    """
    notebook.cells.append(new_code_cell(check))
    assert printed(execute(notebook)).splitlines() == [
        "[0, 0, 0]",
        "{'AKROUSDT': 8, 'CTKUSDT': 38, 'KEEPUSDT': 5, 'SUSHIUSDT': 40}",
    ]


@pytest.fixture(scope="module")
def book_views():
    """Run the order book's notebook, and give each live view's last rows and what it had read."""
    notebook = named("book")
    ending = """
        from itertools import islice

        while race.stats().rows_in < 300:  # ten minutes, so that many trades have expired
            await asyncio.sleep(0.05)
        for view, feed in [(ladder, market), (depth, market), (race, trading)]:
            await view.stop()
            print(st.to_json({"shown": view.rows, "read": [*islice(feed(), view.stats().rows_in)]}))
    """
    notebook.cells[-1] = new_code_cell(ending)
    for cell in notebook.cells:
        cell.source = cell.source.replace("a_second=15", "a_second=150")
    lines = printed(execute(notebook)).splitlines()[-3:]
    return dict(zip(["ladder", "depth", "race"], map(json.loads, lines), strict=True))


def replayed(messages):
    """Return the bids and the asks as pairs of price and size, best first."""
    sides = {"bid": {}, "ask": {}}
    for message in messages:
        for side, price, size in message["levels"]:
            sides[side][price] = size
    bids, asks = (sorted(pair for pair in side.items() if pair[1]) for side in sides.values())
    return bids[::-1], asks


def test_the_ladder_is_that_of_a_plain_replay(book_views):
    bids, asks = replayed(book_views["ladder"]["read"])
    assert [
        ((row["bid"], row["bid_size"]), (row["ask"], row["ask_size"]))
        for row in book_views["ladder"]["shown"]
    ] == list(zip(bids[:6], asks[:6], strict=True))


def test_the_depth_is_that_of_a_plain_replay(book_views):
    assert {row["price"]: row["depth"] for row in book_views["depth"]["shown"]} == {
        price: sum(size for _, size in side[:level])
        for side in replayed(book_views["depth"]["read"])
        for level, (price, _) in enumerate(side[:20], 1)
    }


def test_the_leaders_are_those_that_duckdb_finds(book_views):
    query = """
        select bot, sum(size) as volume from trades
        where time::timestamp > (select max(time::timestamp) from trades) - interval 5 minutes
        group by bot order by volume desc, bot limit 6
    """
    leaders = duckdb.from_df(pandas.DataFrame(book_views["race"]["read"])).query("trades", query)
    shown = [(row["bot"], row["volume"]) for row in book_views["race"]["shown"]]
    assert shown == leaders.fetchall()
