"""What the browser tests do with views."""

from playwright.sync_api import expect

IMPORTS = """
import asyncio, itertools
import streamtable as st
from streamtable import col
from streamtable.adapters import jupyter

async def ticks():
    for n in itertools.count():
        yield {"n": n}
        await asyncio.sleep(0.05)
"""


def changes(locator):
    expect(locator).not_to_have_text(locator.text_content())


def press(output, button):
    output.get_by_role("button", name=button).click()


def state(output):
    return expect(output.locator(".st-state"))


def settled(output):
    """Wait until a view has ended, and has been put on the page for the last time."""
    expect(
        output.locator("[data-mime-type]:not([data-mime-type*=widget]) .st-view")
    ).to_be_visible()
    return output
