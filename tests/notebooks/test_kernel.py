import pytest
from jupyter_client.manager import start_new_kernel
from nbformat.v4 import new_code_cell, new_notebook

from tests.docs import examples
from tests.notebooks.running import execute, outputs

ENDLESS = """
import asyncio
import streamtable as st
from streamtable.adapters import jupyter

ended = []

async def rows():
    try:
        print("reading", flush=True)
        await asyncio.Future()
        yield {}
    finally:
        ended.append(True)
"""


@pytest.fixture
def kernel(tmp_path):
    manager, client = start_new_kernel(cwd=tmp_path)
    client.execute_interactive(ENDLESS, timeout=60)
    yield manager, client
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def succeeds(client, source):
    return client.execute_interactive(source, timeout=60)["content"]["status"] == "ok"


@pytest.mark.parametrize(
    "source",
    [
        "await st.from_rows(rows())",
        "async for row in st.from_rows(rows()): pass",
        "await st.from_rows(rows()).into(print)",
        "await jupyter.show(st.from_rows(rows()))",
    ],
)
def test_interrupt_stops_a_foreground_await(kernel, source):
    manager, client = kernel
    client.execute(source, stop_on_error=False)  # or the kernel may refuse the next request too
    while "reading" not in client.get_iopub_msg(timeout=60)["content"].get("text", ""):
        pass
    manager.interrupt_kernel()
    assert client.get_shell_msg(timeout=30)["content"]["status"] != "ok"
    assert succeeds(client, "while not ended: await asyncio.sleep(0.01)")


def test_without_cell_ids_the_same_code_counts_as_the_same_cell(kernel):
    _, client = kernel
    assert succeeds(client, "views, inbox = [], st.inbox()")
    for _ in range(2):
        assert succeeds(client, "views.append(jupyter.show(inbox.table))")
        # The second can take over the inbox only once the first has let go of it.
        assert succeeds(client, "while not views[-1].stats().stages: await asyncio.sleep(0.01)")
    assert succeeds(client, "assert [view.done for view in views] == [True, False]")


def test_the_examples_in_the_docs_run_in_a_kernel():
    cells = [new_code_cell(example.source) for example in examples("docs/jupyter.md")]
    shown = [output.data for output in outputs(execute(new_notebook(cells=cells)))]
    assert any("SOLUSDT</td>" in data.get("text/html", "") for data in shown)
    assert any("candlestick" in data.get("image/svg+xml", "") for data in shown)
    assert any(data["text/plain"].endswith("0 bad · 3 rows") for data in shown)
