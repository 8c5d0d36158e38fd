"""The third-party connector of the manual, exactly as it is written there."""

import asyncio
import contextlib
import re

import streamtable as st
from streamtable import col
from tests.docs import block, execute
from tests.support import eventually

SOURCE = block("docs/adapters.md", "class Journal")


@contextlib.asynccontextmanager
async def journal(entries, asked):
    """Give the port of a server that hangs up in the middle of each connection's fourth entry."""

    async def serve(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            if request := await reader.readline():
                asked.append(first := int(request.split()[1]))
                writer.write(b"".join(entries[first : first + 3]) + b'{"n":')
                await writer.drain()

    async with await asyncio.start_server(serve, "127.0.0.1") as server:
        yield server.sockets[0].getsockname()[1]


def test_it_imports_only_public_modules():
    for module in re.findall(r"from (streamtable\S*)", SOURCE):
        assert module.startswith("streamtable.connect")


async def test_it_goes_on_after_a_restart_with_no_row_missed_or_repeated(tmp_path):
    await execute(SOURCE, example := {"__name__": __name__})
    entries = [b'{"n": %d}\n' % n for n in range(5)] + [b"broken\n"]
    totals, errors, asked = [], [], []

    async def run_until(port, rows):
        table = example["read_journal"](
            "127.0.0.1", port, schema={"n": int}, backoff=("1ms", "5ms")
        )
        flow = table.select(total=col("n").sum()).into(lambda row: totals.append(row["total"]))
        async with st.start(flow, checkpoint=tmp_path / "state.db", on_error=errors.append) as job:
            await eventually(lambda: len(totals) >= rows and errors)
            await job.stop()

    async with journal(entries, asked) as port:
        await run_until(port, 5)
    entries += [b'{"n": %d}\n' % n for n in range(5, 10)]
    async with journal(entries, asked := []) as port:
        await run_until(port, 10)
    assert asked[0] == 6
    assert totals == [sum(range(n + 1)) for n in range(10)]
    assert [error.row for error in errors] == [b"broken"]
