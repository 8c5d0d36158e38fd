"""These tests are not async, so each runs on one event loop: a store is the same on both."""

import pytest

import streamtable as st
from tests.format_1 import archives
from tests.format_1.inputs import at
from tests.format_1.record import KINDS

QUERIES = [(kind, name) for kind in ("operators", "sql", "over") for name in KINDS[kind]]


@pytest.mark.parametrize(("kind", "name"), QUERIES)
def test_a_query_goes_on_from_its_store_to_the_unbroken_results(kind, name, tmp_path):
    case, before = KINDS[kind][name], archives.unpack(kind, name, tmp_path)
    after = st.run_sync(case.rest(checkpoint=tmp_path / archives.STORE))
    assert case.comparable(before + after) == case.comparable(st.run_sync(case.unbroken()))
    assert sorted(after) != sorted(st.run_sync(case.rest())), "this case needs no state"


@pytest.mark.parametrize(
    "path",
    [
        *("operators/running-ttl", "operators/count-ttl", "operators/count-sliding-ttl"),
        *("operators/lateness-tumbling", "operators/lateness-sliding", "operators/rolling"),
        *("operators/distinct", "operators/process-ttl", "operators/interval-join-inner"),
        *("operators/asof-join-tolerance", "over/event-range", "over/event-range-current"),
    ],
)
def test_stored_state_is_freed_once_the_watermark_has_passed_it(path, tmp_path):
    kind, name = path.split("/")
    archives.unpack(kind, name, tmp_path)
    case, store = KINDS[kind][name], tmp_path / archives.STORE
    assert st.run_sync(case.state_size([], checkpoint=store)) > 0
    assert st.run_sync(case.state_size([at(10_000)], checkpoint=store)) == 0


def test_an_early_result_may_come_again_but_none_is_lost(tmp_path):
    case = KINDS["early"]["unchanged-group"]
    before = archives.unpack("early", "unchanged-group", tmp_path)
    after = st.run_sync(case.rest(checkpoint=tmp_path / archives.STORE))
    new = [line for line in after if line not in before]
    assert before + new == st.run_sync(case.unbroken())


def test_every_store_has_its_case():
    named = {archives.path_of(kind, name) for kind, cases in KINDS.items() for name in cases}
    assert set(archives.FOLDER.rglob("*.zip")) == named
