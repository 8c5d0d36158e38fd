import re

import duckdb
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
