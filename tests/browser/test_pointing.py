"""What a chart does under the pointer: tooltips, zoom and pan."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.views import IMPORTS, changes, press, settled, state

pytestmark = pytest.mark.timeout(300)

# Gives the page's pixel for a value of x, from the first two labels on the axis.
PIXEL_OF = """(svg, x) => {
  const labels = [...svg.querySelectorAll("text[text-anchor=middle][opacity]")].slice(0, 2);
  const [[a, at], [b, bAt]] = labels.map((l) => [+l.textContent, +l.getAttribute("x")]);
  return svg.getBoundingClientRect().left + at + ((x - a) / (b - a)) * (bAt - at);
}"""
CONTRAST = """(text) => {
  const channels = (colour) => colour.match(/[\\d.]+/g).map(Number);
  const back = channels(getComputedStyle(text.closest(".st-tooltip")).backgroundColor);
  const ink = channels(getComputedStyle(text).color), alpha = ink[3] ?? 1;
  const light = (rgb) => [0.2126, 0.7152, 0.0722].reduce(
    (sum, weight, at) => sum + weight * ((rgb[at] / 255 + 0.055) / 1.055) ** 2.4, 0.05);
  const both = [light(back), light(back.map((c, at) => alpha * ink[at] + (1 - alpha) * c))];
  return Math.max(...both) / Math.min(...both);
}"""


def fitted(output):
    """Wait until a chart is drawn for the page's width, and bring it into sight."""
    stage = output.locator(".st-stage")
    expect(stage.locator("svg")).to_have_attribute(
        "width", str(stage.evaluate("s => s.clientWidth"))
    )
    stage.scroll_into_view_if_needed()
    return output


def point_at(mark):
    box = mark.bounding_box()
    mark.page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)


def place(chart, x):
    box = chart.locator(".st-stage").bounding_box()
    return chart.locator("svg").evaluate(PIXEL_OF, x), box["y"] + box["height"] / 2


def drag(chart, start, end):
    mouse, (here, there) = chart.page.mouse, (place(chart, x) for x in (start, end))
    mouse.move(*here)
    mouse.down()
    mouse.move(*there, steps=3)
    mouse.up()


def x_labels(chart):
    return chart.locator("text[text-anchor=middle][opacity]", has_text=re.compile(r"^\d+$"))


def numbers(*bounds):
    return [str(n) for n in range(*bounds)]


@pytest.mark.parametrize("theme", ["Light", "Dark"])
def test_a_tooltip_reads_out_the_mark_under_the_pointer(lab, theme):
    lab.open_cells(
        f"""{IMPORTS}
sparse = [dict(x=x, k="high", y=y) for x, y in [(0, 1234.56789), (100, 1300.25)]]
lines = st.from_rows(sparse + [dict(x=x, k="low", y=x / 2) for x in range(1, 100)])
bars = st.from_rows([dict(x=x, k=f"s{{k:02}}", y=k + 1) for x in "ab" for k in range(15)])
""",
        "jupyter.plot(lines, x='x', y='y', by='k')",
        "jupyter.plot(bars, x='x', y='y', by='k', kind='bar', height=100)",
    )
    lab.use_theme(theme)
    lab.run(0)
    lines, bars = [settled(lab.run(index)) for index in (1, 2)]

    high = fitted(lines).locator("path[fill=none]").first.bounding_box()
    lab.page.mouse.move(place(lines, 30)[0], high["y"] + high["height"] / 2)
    expect(lines.locator(".st-tooltip > *")).to_have_text(["x 0", "high", "1,234.56789"])
    lab.page.mouse.move(place(lines, 30)[0], high["y"] + 200)
    expect(lines.locator(".st-tooltip > *")).to_have_text(["x 30", "low", "15.0"])

    for index, said in [(0, ["s00", "1"]), (29, ["s14", "15"])]:
        point_at(fitted(bars).locator("rect[rx='1']").nth(index))
        expect(bars.locator(".st-pointed")).to_have_text(said)
    expect(bars.locator(".st-tooltip-title")).to_have_text("b")
    assert all(text.evaluate(CONTRAST) >= 7 for text in bars.locator(".st-tooltip > *").all())
    tooltip, stage = (bars.locator(part).bounding_box() for part in (".st-tooltip", ".st-stage"))
    for start, size in [("x", "width"), ("y", "height")]:
        assert stage[start] <= tooltip[start] <= stage[start] + stage[size] - tooltip[size] + 1


def test_every_kind_of_chart_zooms_and_pans_and_saves_its_whole_picture(lab):
    kinds = {"line": "'y'", "bar": "'y'", "scatter": "'y'", "candlestick": "['y'] * 4"}
    lab.open_cells(
        f"{IMPORTS}\ntable = st.from_rows([dict(x=x, y=1000 + x) for x in range(100)])",
        *(f"jupyter.plot(table, x='x', y={y}, kind={kind!r})" for kind, y in kinds.items()),
    )
    lab.run(0)
    for index in range(1, len(kinds) + 1):
        chart = fitted(settled(lab.run(index)))
        drag(chart, 39.5, 45.5)
        expect(x_labels(chart)).to_have_text(numbers(40, 46))
        drag(chart, 44, 41)
        expect(x_labels(chart)).to_have_text(numbers(43, 49))
        lab.page.mouse.move(*place(chart, 47))
        expect(chart.locator(".st-value").first).to_have_text("1047")
        press(chart, "Pan left")
        expect(x_labels(chart)).to_have_text(numbers(40, 46))
        press(chart, "Zoom out")
        expect(x_labels(chart)).to_have_text(numbers(38, 49, 2))
        assert ">80</text>" in lab.saved().cells[index].outputs[0].data["image/svg+xml"]
        press(chart, "Show all")
        expect(x_labels(chart).first).to_have_text("0")


def test_a_zoomed_chart_holds_its_rows_until_it_goes_back_to_live(lab):
    lab.open_cells(f"{IMPORTS}\njupyter.plot(st.from_rows(ticks()), x='n', y='n', keep=20)")
    chart = lab.run(0)
    facts, picture = chart.locator(".st-facts"), chart.locator(".st-canvas")
    expect(facts).to_contain_text("showing the latest 20")
    for go_back in (lambda: press(chart, "Back to live"), chart.locator(".st-stage").dblclick):
        chart.locator(".st-stage").hover()
        lab.page.mouse.wheel(0, -100)  # which alone is for scrolling the notebook
        for _ in range(2):
            changes(picture)
        state(chart).to_have_text("Live")
        lab.page.keyboard.down("Control")
        lab.page.mouse.wheel(0, -100)
        lab.page.keyboard.up("Control")
        expect(chart.get_by_role("button", name="Back to live")).to_be_visible()
        state(chart).to_have_text("Paused")
        held = picture.text_content()
        for _ in range(3):
            changes(facts)
        assert picture.text_content() == held
        go_back()
        state(chart).to_have_text("Live")
        expect(chart.get_by_role("button", name="Back to live")).to_have_count(0)
