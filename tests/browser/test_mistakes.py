import pytest
from playwright.sync_api import expect

from tests.browser.views import IMPORTS, state

pytestmark = pytest.mark.timeout(300)

FEED = f"""{IMPORTS}
class Quotes:
    async def run(self, feed):
        async for tick in ticks():
            await feed.send([dict(tick, name="fig", price=1.5, text="1.5")])

def quotes():
    return st.from_source(Quotes(), schema, kind="network")
"""
SCHEMA = "dict(n=int, name=str, price=float, text=str)"
MISTAKES = {
    "plot(quotes(), x='n', y='prise')": "no column 'prise'. Did you mean 'price'?",
    "plot(quotes(), x='m', y='price', kind='scatter')": "no column 'm'",
    "plot(quotes(), x='n', kind='candlestick')": "no column 'open'",
    "show(quotes(), by='nam')": "no column 'nam'. Did you mean 'name'?",
    "plot(quotes().select('n', y=col('prise')), x='n', y='y')": "no column 'prise'",
    "plot(quotes(), x='n', y='text')": "needs numbers for y, but 'text'",
    "plot(quotes().latest('name'), x='name', y='text', kind='bar')": "Convert it with .cast(float)",
    "show(quotes().select(col('name').cast(float)))": "could not convert string to float: 'fig'",
    "show(quotes().select(st.udf(lambda n: n.upper())(col('n'))))": "has no attribute 'upper'",
}


@pytest.mark.parametrize("schema", [SCHEMA, None], ids=["schema", "no schema"])
def test_a_mistake_is_named_in_its_cell_and_leaves_no_running_view(lab, schema):
    lab.open_cells(f"{FEED}\nschema = {schema}", *(f"jupyter.{call}" for call in MISTAKES))
    lab.run(0)
    for index in range(len(MISTAKES)):
        lab.run(index + 1)
    for index, cause in enumerate(MISTAKES.values(), 1):
        output = lab.output(index)
        said = output.locator("[data-state=Failed] .st-facts, [data-mime-type$=stderr]:has(span)")
        expect(said.filter(has_text=cause)).to_have_count(1)
        if output.locator(".st-view").count():
            state(output).to_have_text("Failed")
        expect(output.get_by_role("button", name="Stop")).to_have_count(0)
