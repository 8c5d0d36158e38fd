import re

import pytest
from playwright.sync_api import expect

from tests.browser.views import IMPORTS, changes, press, settled, state
from tests.notebooks.running import read
from tests.support import ROOT

pytestmark = pytest.mark.timeout(300)

MARKUP = "<img src=x onerror=window.ran=1>"


def test_the_candle_notebook_is_live_while_another_cell_runs_until_stop_is_pressed(lab):
    notebook = read(ROOT / "notebooks" / "2-live-candles.ipynb")
    lab.open(notebook)
    lab.command("notebook:clear-all-cell-outputs")

    def run(text):
        [index] = [at for at, cell in enumerate(notebook.cells) if text in cell.source]
        return lab.run(index)

    run("exchange.simulate")
    table, chart = run("jupyter.show"), run("candlestick")
    expect(table.locator("tbody tr")).to_have_count(4)
    expect(chart.locator("svg")).to_contain_text("14:30:0")
    changes(table.locator("tbody"))
    changes(chart.locator("svg"))
    expect(chart.locator(".st-facts")).to_contain_text(re.compile("rows/s.*watermark.*0 late"))

    expect(run("chart.stats()").locator("table")).to_contain_text("time_window")
    changes(chart.locator("svg"))

    press(chart, "Stop")
    state(chart).to_have_text("Stopped")
    expect(chart.get_by_role("button")).to_have_count(0)
    last = chart.locator("svg").text_content()
    for _ in range(3):
        changes(table.locator("tbody"))
    assert chart.locator("svg").text_content() == last
    expect(run("chart.stats()")).to_contain_text("nothing: done")
    press(table, "Stop")
    state(table).to_have_text("Stopped")

    run("chart.stats()")
    [saved] = [cell.outputs for cell in lab.saved().cells if "candlestick" in cell.source]
    assert "BTCUSDT, 1 s candles" in saved[0].data["image/svg+xml"]


def test_markup_in_values_shows_as_text_in_cells_legends_tooltips_and_errors(lab):
    kinds = {"line": "'y'", "bar": "'y'", "scatter": "'y'", "candlestick": "['y'] * 4"}
    lab.open_cells(
        f"{IMPORTS}\ntext = {MARKUP!r}\n"
        "table = st.from_rows([{text: text, 'y': 1, 'k': text, 'cost': '$1 or $2'}])",
        "jupyter.show(table, title=text)",
        "table.where(col('cost') == '$1 or $2')",
        "jupyter.show(table.select(col('k').cast(int)))",
        *(f"jupyter.plot(table, x=text, y={y}, by='k', kind={k!r})" for k, y in kinds.items()),
    )
    lab.run(0)
    expect(lab.run(1).locator("td")).to_have_text([MARKUP, "1", MARKUP, "$1 or $2"])
    expect(lab.output(1).locator("th").first).to_have_text(MARKUP)
    expect(lab.run(2)).to_contain_text(MARKUP)
    expect(lab.run(3).locator(".st-facts")).to_contain_text(MARKUP)
    for index, kind in enumerate(kinds, 4):
        chart = lab.run(index)
        state(chart).to_have_text("Finished")
        settled(chart).locator(".st-stage").hover()
        expect(chart.locator(".st-tooltip-title")).to_have_text(MARKUP)
        if kind != "candlestick":
            expect(chart.locator(".st-legend")).to_have_text(MARKUP)
            expect(chart.locator(".st-label")).to_have_text(MARKUP)
        expect(lab.page.locator(".jp-OutputArea :is(img, mjx-container)")).to_have_count(0)
    assert lab.page.evaluate("window.ran") is None


def test_pause_holds_a_view_and_running_or_deleting_its_cell_stops_it(lab):
    lab.open_cells(
        f"{IMPORTS}\nviews = []",
        "print([view.done for view in views])",
        "views.append(jupyter.show(st.from_rows(ticks()), keep=1)); views[-1]",
    )
    lab.run(0)
    view = lab.run(2)
    expect(view.locator("td")).to_have_count(1)
    press(view, "Pause")
    state(view).to_have_text("Paused")
    changes(view.locator(".st-facts"))
    held = view.locator("td").text_content()
    for _ in range(3):
        changes(view.locator(".st-facts"))
    assert view.locator("td").text_content() == held
    press(view, "Resume")
    changes(view.locator("td"))

    lab.page.evaluate(
        "jupyterapp.shell.currentWidget.content.widgets[2].model.sharedModel.source += ' # edited'"
    )
    state(lab.run(2)).to_have_text("Live")
    expect(lab.run(1)).to_have_text("[True, False]")
    lab.delete(2)
    lab.run(1)
    expect(lab.run(1)).to_have_text("[True, True]")


def test_a_deleted_row_leaves_the_table_the_chart_and_the_saved_notebook(lab):
    lab.open_cells(
        f"""{IMPORTS}
inboxes = [st.inbox() for _ in range(2)]
boards = [i.table.latest("k", delete=col("v") == 0).top(3, by="v") for i in inboxes]

async def send(**scores):
    for inbox, (k, v) in itertools.product(inboxes, scores.items()):
        await inbox.send(dict(k=k, v=v))
""",
        "jupyter.show(boards[0].select('k'))",
        "jupyter.plot(boards[1], x='k', y='v', kind='bar')",
        "await send(fig=1, plum=4, lime=3, pear=2)",
        "await send(plum=0)",
        "await send(lime=0)",
    )
    lab.run(0)
    table, chart = lab.run(1), lab.run(2)
    labels, heights = chart.locator("text", has_text=re.compile("^[a-z]{3,}$")), []
    for index, names in enumerate(["plum lime pear", "lime pear fig", "pear fig"], 3):
        lab.run(index)
        expect(table.locator("td")).to_have_text(names.split())
        expect(labels).to_have_text(names.split())
        heights.append(table.locator(".st-canvas").bounding_box()["height"])
    assert max(heights) - min(heights) < 1  # so the cells below have not jumped
    expect(table.locator(".st-facts")).to_contain_text("0 bad · 2 rows")

    press(table, "Stop")
    state(table).to_have_text("Stopped")
    settled(table)
    assert table.locator(".st-canvas").bounding_box()["height"] < min(heights) - 10
    saved = lab.saved().cells[1].outputs[0].data["text/html"]
    assert re.findall(r"<td[^>]*>(.*?)</td>", saved) == ["pear", "fig"]


def test_kernel_and_browser_go_on_answering_under_a_flood(lab):
    flood = "st.from_rows({'n': n, 'y': n % 97, 'k': n % 5} for n in itertools.count())"
    lab.open_cells(
        IMPORTS,
        f"jupyter.show({flood})",
        f"jupyter.plot({flood}, x='n', y='y', by='k', kind='scatter')",
        "print(6 * 7)",
    )
    lab.run(0)
    table, chart = lab.run(1), lab.run(2)
    expect(chart.locator(".st-facts")).to_contain_text(re.compile(r"\d,\d{3},\d{3} in"))
    expect(lab.run(3)).to_have_text("42")
    expect(table.locator("tbody tr")).to_have_count(10)
    expect(chart.locator("g[fill-opacity] circle")).to_have_count(1000)
    for view in (table, chart):
        press(view, "Stop")
        state(view).to_have_text("Stopped")


def test_a_chart_follows_the_theme_and_the_width_of_the_page(lab):
    lab.open_cells(f"{IMPORTS}\njupyter.plot(st.from_rows(ticks()), x='n', y='n')")
    chart = lab.run(0)
    expect(chart.locator("text").first).to_have_css("fill", re.compile(r"^rgba?\(0, 0, 0"))
    lab.use_theme("Dark")
    expect(chart.locator("text").first).to_have_css("fill", re.compile(r"^rgba?\(255, 255, 255"))
    lab.use_theme("Light")
    lab.page.set_viewport_size({"width": 600, "height": 900})
    expect(chart.locator("svg")).to_have_attribute("width", re.compile(r"^[45]\d\d$"))
