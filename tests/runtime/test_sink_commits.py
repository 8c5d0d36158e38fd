"""`context.on_commit`, `context.key`, `owns`, and files that a restart goes on with."""

from contextlib import asynccontextmanager

import pytest

import streamtable as st
from streamtable import col
from streamtable.adapters import files
from tests.runtime.connectors import Ledger, V, Webhook, crash, read_lines, send
from tests.support import eventually

pytestmark = pytest.mark.usefixtures("no_leaks")


async def run(store, sink, values, query=lambda table: table):
    inbox = st.inbox(V)
    async with st.start(query(inbox.table).into(sink), checkpoint=store):
        await send(inbox, values)


async def test_a_sink_commits_only_what_is_in_a_checkpoint(store):
    inbox, ledger = st.inbox(V), Ledger()
    async with st.start(inbox.table.into(ledger), checkpoint=store) as job:
        await send(inbox, [1])
        await job.flush()
        assert ledger.shown == []
        await job.checkpoint()
        await send(inbox, [2])
        await job.flush()
        assert ledger.shown == [1]
    assert ledger.shown == [1, 2]
    assert ledger.calls == ["write", "save", "commit"] * 2


async def test_a_commit_that_a_crash_cut_off_is_made_after_the_restore_before_any_write(store):
    inbox, ledger = st.inbox(V), Ledger("commit")
    job = st.start(inbox.table.into(ledger), checkpoint=store)
    await send(inbox, [1])
    await job.flush()
    await job.checkpoint()
    await crash(job)
    assert ledger.shown == []
    ledger.calls.clear()
    ledger.mended.set()
    inbox = st.inbox(V)
    await send(inbox, [2])
    async with st.start(inbox.table.into(ledger), checkpoint=store) as job:
        await job.flush()
        assert (ledger.calls, ledger.shown) == (["commit", "write"], [1])


async def test_a_sink_that_never_saved_is_not_asked_to_commit(store):
    inbox, ledger = st.inbox(V), Ledger("write")
    job = st.start(inbox.table.into(ledger), checkpoint=store)
    await send(inbox, [1])
    await job.checkpoint()
    await crash(job)
    ledger.mended.set()
    await run(store, ledger, [])
    assert ledger.calls == ["write", "write", "save", "commit"]


async def test_with_no_store_a_sink_commits_soon_after_each_write_whatever_the_others_do():
    inbox, ledger, stuck = st.inbox(V), Ledger(), Webhook(answers=0)
    async with st.start(inbox.table.into(stuck), inbox.table.into(ledger)):
        for v in 0, 1:
            await send(inbox, [v])
            await eventually(lambda v=v: ledger.shown == list(range(v + 1)), seconds=2)
        stuck.mended.set()


async def test_with_no_store_a_flush_and_the_end_wait_for_the_commit():
    inbox, ledger = st.inbox(V), Ledger()
    async with st.start(inbox.table.into(ledger)) as job:
        await send(inbox, [1])
        await job.flush()
        assert ledger.shown == [1]
        await send(inbox, [2])
    assert ledger.shown == [1, 2]


@pytest.mark.parametrize(
    ("queries", "key"),
    [
        (lambda t: [t.latest("b", "a")], ("b", "a")),
        (lambda t: [t.latest("a").rename({"a": "c"})], ("c",)),
        (lambda t: [t.agg(st.count())], ()),
        (lambda t: [t.latest("a").select("b")], None),
        (lambda t: [t], None),
        (lambda t: [t.latest("a"), t.latest("b")], None),
    ],
)
async def test_a_sink_is_told_the_key_of_the_one_updating_table_that_it_gets(queries, key):
    class Keyed:
        @asynccontextmanager
        async def open(self, context):
            self.key = context.key
            yield Webhook()

    sink = Keyed()
    await st.run(*(table.into(sink) for table in queries(st.from_rows([{"a": 1, "b": 2}]))))
    assert sink.key == key


@pytest.mark.parametrize(("claims", "values"), [(True, [1, 2, 3]), (False, [3])])
async def test_a_sink_whose_name_has_changed_can_claim_its_position(claims, values, store):
    class Named(Ledger):
        name = "old"

        def __str__(self):
            return self.name

        async def owns(self, position):
            asked.append(position)
            return claims

    ledger, asked = Named(), []
    await run(store, ledger, [1, 2])
    ledger.name, ledger.shown = "new", []
    await run(store, ledger, [3])
    assert (asked, ledger.shown) == ([2], values)


async def test_a_file_that_was_moved_is_gone_on_with_and_another_is_not_written_over(store):
    first, moved, other = (store.with_name(f"{name}.jsonl") for name in ("a", "b", "c"))
    await run(store, files.write(first), [1])
    first.rename(moved)
    await run(store, files.write(moved), [2])
    assert read_lines(moved) == [{"v": 1}, {"v": 2}]
    other.write_text("precious\n")
    with pytest.raises(st.Error, match="has been changed or removed"):
        await run(store, files.write(other), [3])
    assert other.read_text() == "precious\n"


@pytest.mark.parametrize("columns", [["v"], ["v", "w", "x"], ["v", "x"]])
async def test_a_csv_file_refuses_other_columns_and_is_unharmed(columns, store):
    def having(*names):
        return lambda table: table.select(**{n: col("v") + "vwx".index(n) for n in names})

    path = store.with_name("out.csv")
    await run(store, files.write(path), [10], having("v", "w"))
    before = {file.name: file.read_bytes() for file in store.parent.iterdir()}
    with pytest.raises(st.Error, match=r"has the columns \['v', 'w'\], and the query now gives"):
        await run(store, files.write(path), [20], having(*columns))
    assert {file.name: file.read_bytes() for file in store.parent.iterdir()} == before
    await run(store, files.write(path), [30], having("w", "v"))
    assert path.read_text() == "v,w\n10,11\n30,31\n"
