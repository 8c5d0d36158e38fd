"""Each change in the table through a deploy: the plan, the start, a restart and going back."""

import pytest

import streamtable as st
from tests.upgrades.changes import CHANGES
from tests.upgrades.deploys import AFTER, BEFORE, LATER, Deploy, plan, run


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_changed_query_keeps_what_it_lists_and_gives_the_right_rows(change, tmp_path):
    store, copy = tmp_path / "s.db", tmp_path / "s.db.before-upgrade-1"
    run(change.old, BEFORE, store)
    files = files_in(tmp_path)

    upgrade, lists = plan(change.new, store), ("kept", "started", "dropped", "changed")
    assert {n: getattr(upgrade, n) for n in lists} == {n: list(getattr(change, n)) for n in lists}
    refused = bool(change.started or change.dropped or change.changed)
    if refused:
        with pytest.raises(st.PlanError, match="upgrade=True") as refusal:
            run(change.new, AFTER, store)
        assert all(line in str(refusal.value) for line in str(upgrade).splitlines())
    assert files_in(tmp_path) == files

    assert run(change.new, AFTER, store, upgrade=refused) == change.gives
    assert run(change.new, LATER, store) == change.then
    assert copy.exists() == refused
    if refused:
        _, unbroken = st.run_sync(Deploy(change.old).run(BEFORE, AFTER))
        assert run(change.old, AFTER, copy) == unbroken
