"""Takes the pictures in docs/images, in a real JupyterLab."""

import base64
import tempfile
from pathlib import Path

from playwright.sync_api import expect

from tests.browser.lab import Lab, chromium, server
from tests.notebooks.running import read
from tests.support import ROOT

IMAGES = ROOT / "docs" / "images"
SET_UP = """
url = await servers.enter_async_context(exchange.simulate(duration="60s", speed=None))
feed = await websocket.read(url, reconnect=False)
data, price = col("data"), col("price")
trades = (
    st.from_rows(feed)
    .where(data["e"] == "aggTrade")
    .select(symbol=data["s"], price=data["p"].cast(float), qty=data["q"].cast(float), ts=data["T"])
    .event_time("ts", delay="200ms")
)

def bars(size):
    return trades.group_by("symbol").time_window(size).select(
        "symbol", time=st.window_start(), open=price.first(), high=price.max(), low=price.min(),
        close=price.last(), trades=st.count(), turnover=(price * col("qty")).sum(),
    )

change = bars("1s").group_by("symbol").with_columns(
    percent=100 * (col("close") / col("open").first() - 1)
)
"""
CHARTS = [
    ("Light", "change, 'time', 'percent', by='symbol', title='Change, %'"),
    ("Dark", "bars('10s'), 'time', 'trades', by='symbol', kind='bar'"),
    (
        "Dark",
        "bars('2s').where(col('symbol') == 'ETHUSDT'), 'time', kind='candlestick', title='ETHUSDT'",
    ),
    ("Light", "bars('3s'), 'trades', 'turnover', by='symbol', kind='scatter'"),
]


def code_of(name):
    cells = read(ROOT / "notebooks" / f"{name}.ipynb").cells
    return [cell.source for cell in cells if cell.cell_type == "code"]


def side_by_side(lab, pictures, name):
    sheet = lab.page.context.browser.new_page()
    encoded = (base64.b64encode(picture).decode() for picture in pictures)
    tiles = "".join(f'<img src="data:image/png;base64,{picture}">' for picture in encoded)
    grid = "display:inline-grid;grid-template-columns:auto auto;gap:8px"
    sheet.set_content(f'<div style="{grid}">{tiles}</div>')
    sheet.locator("div").screenshot(path=IMAGES / name)


def live_candles(lab):
    """Show the candle notebook's table and chart in mid-run."""
    lab.open_cells("\n".join(code_of("2-live-candles")[:3]))
    output = lab.run(0)
    table, chart = output.locator(".st-view").nth(0), output.locator(".st-view").nth(1)
    expect(chart.locator(".st-facts")).to_contain_text("14:31:0")
    chart.hover(position={"x": 420, "y": 100})
    top, bottom = table.bounding_box(), chart.bounding_box()
    height = bottom["y"] + bottom["height"] - top["y"]
    lab.page.screenshot(path=IMAGES / "candles.png", clip={**top, "height": height})


def live_book(lab):
    """Show the order book notebook's two charts in mid-run."""
    lab.open_cells("\n".join(code_of("5-order-book")[:-1]))
    charts = lab.run(0).locator(".st-view:has(svg)")
    expect(charts.nth(1).locator(".st-facts")).to_contain_text("14:36:")
    side_by_side(lab, [chart.screenshot() for chart in charts.all()], "book.png")


def every_kind(lab):
    plots = [f"await jupyter.plot({arguments}, height=210);" for _, arguments in CHARTS]
    lab.open_cells(code_of("2-live-candles")[0] + SET_UP, *plots)
    for index in range(len(plots) + 1):
        lab.run(index)
    pictures = []
    for index, (theme, _) in enumerate(CHARTS, 1):
        lab.use_theme(theme)
        view = lab.output(index).locator(".st-view")
        if index < 3:  # a tooltip in each theme
            view.hover(position={"x": 270, "y": 100})
        else:
            lab.page.mouse.move(0, 0)
        pictures.append(view.screenshot())
    side_by_side(lab, pictures, "charts.png")


def main():
    shots = [(live_candles, 1040, 1.5), (live_book, 880, 1), (every_kind, 800, 1)]
    with (
        tempfile.TemporaryDirectory() as folder,
        server(Path(folder)) as (url, token),
        chromium() as browser,
    ):
        for take, width, scale in shots:
            size = {"width": width, "height": 1800}
            page = browser.new_page(viewport=size, device_scale_factor=scale)
            lab = Lab(page, Path(folder), url, token)
            take(lab)
            lab.close()
            page.close()


if __name__ == "__main__":
    main()
