"""A table's log gives back the table, in order, and costs by what has changed."""

import itertools
import random
from decimal import Decimal

import pytest

from streamtable.state import logs
from streamtable.state.codec import Codec
from streamtable.state.containers import KeyedTable
from streamtable.state.contents import ROW, by_key
from streamtable.state.logs import Log, replay
from streamtable.state.manifest import Chain


class Logged:
    """A table, its log, and what a store would have of that."""

    def __init__(self, content=ROW):
        self.table, self.frames, numbers = KeyedTable(content), [], itertools.count()
        self.table.track()
        self.data = self.table.data
        self.log = Log(self.table, None, Codec(), lambda: Chain(next(numbers)))

    def set(self, key, value):
        self.data[key] = value
        self.table.touch(key)

    def remove(self, key):
        self.data.pop(key, None)
        self.table.touch(key)

    def checkpoint(self):
        """Return the number of bytes that it writes."""
        new = self.log.capture()
        self.frames = [frame for frame in self.frames + new if frame.chain in self.log.numbers]
        return sum(len(frame.data) for frame in new)

    def restart(self):
        numbers = itertools.count(max(self.log.numbers) + 1)
        self.log = Log(self.table, self.log.chains, Codec(), lambda: Chain(next(numbers)))

    def restored(self):
        chains = [chain.number for chain in self.log.chains]
        return replay([f.data for n in chains for f in self.frames if f.chain == n], Codec())

    @property
    def bytes(self):
        return sum(len(frame.data) for frame in self.frames)


def filled(keys):
    logged = Logged()
    for key in range(keys):
        logged.set(key, (key, 0))
    return logged, logged.checkpoint()


@pytest.mark.parametrize("seed", range(5))
def test_a_table_comes_back_in_its_order_from_any_checkpoint_also_while_it_is_copied(
    seed, monkeypatch
):
    monkeypatch.setattr(logs, "_SLACK_BYTES", 0)
    chance, (logged, _), copying = random.Random(seed), filled(3000), 0
    for round in range(60):
        for key in chance.choices(range(3500), k=200):
            if chance.random() < 0.3:
                logged.remove(key)
            if chance.random() < 0.8:
                logged.set(key, (key, round))
        logged.checkpoint()
        copying += len(logged.log.numbers) > 2
        assert list(logged.restored().items()) == list(logged.data.items())
    assert copying


@pytest.mark.parametrize("seed", range(5))
def test_dicts_in_a_table_come_back_in_their_order(seed, monkeypatch):
    monkeypatch.setattr(logs, "_SLACK_BYTES", 0)
    chance, logged = random.Random(seed), Logged(by_key(ROW))
    for round in range(80):
        for _ in range(150):
            outer, inner = int(chance.expovariate(0.7)), chance.randrange(1500)
            rows = logged.data.setdefault(outer, {})
            if chance.random() < 0.3:
                rows.pop(inner, None)
            if chance.random() < 0.8:
                rows[inner] = round
            if not rows:
                del logged.data[outer]
            logged.table.touch_inside(outer, inner)
        if chance.random() < 0.1:
            logged.remove(chance.randrange(4))
        logged.checkpoint()
        in_order = [
            {outer: list(rows.items()) for outer, rows in table.items()}
            for table in (logged.restored(), logged.data)
        ]
        assert in_order[0] == in_order[1]


def test_no_checkpoint_of_a_few_changes_writes_much_and_the_log_stays_bounded():
    chance, (logged, whole) = random.Random(0), filled(50_000)
    for round in range(1500):
        for key in chance.sample(range(50_000), 100):
            logged.set(key, (key, round))
        assert logged.checkpoint() < whole / 20
        assert round % 50 or logged.bytes < 5 * whole
    assert logged.restored() == logged.data


def test_the_log_stays_bounded_if_every_run_ends_before_its_copy_does(monkeypatch):
    monkeypatch.setattr(logs, "_SLACK_BYTES", 0)
    logged, whole = filled(20_000)
    for run in range(150):
        logged.restart()
        for key in range(run, 20_000, 20):
            logged.set(key, (key, 1))
        logged.checkpoint()
        assert logged.bytes < 5 * whole
    assert logged.restored() == logged.data


def test_a_change_in_one_large_dict_does_not_rewrite_it():
    logged = Logged(by_key(by_key(ROW)))
    logged.set("window", {"pane": dict.fromkeys(range(20_000), 0)})
    whole = logged.checkpoint()
    logged.data["window"]["pane"][7] = 1
    logged.table.marks.within("window").within("pane").keys[7] = None
    logged.set("next window", {})
    assert logged.checkpoint() < whole / 100
    assert logged.restored() == logged.data


def test_nothing_is_written_for_a_table_that_has_not_changed():
    logged, _ = filled(10)
    assert logged.checkpoint() == 0


def test_keys_that_are_equal_but_spelled_otherwise_are_one_entry():
    logged, _ = filled(10)
    for key, value in (Decimal("0.5"), "a"), (Decimal("0.50"), "b"), (1.0, "c"):
        logged.set(key, value)
        logged.checkpoint()
    assert repr(logged.restored()) == repr(logged.data)
    assert len(logged.data) == 11


def test_marks_do_not_pile_up_while_keys_come_and_go():
    logged, _ = filled(10)
    for key in range(100, 100_000):
        logged.set(key, key)
        logged.remove(key - 1)
    logged.table.marks.prune(logged.data)
    assert not logged.table.marks.keys
    logged.checkpoint()
    assert logged.restored() == logged.data


@pytest.mark.parametrize(("changed", "needed"), [(499, True), (500, False)])
def test_marks_are_given_up_once_half_of_the_keys_have_changed(changed, needed):
    logged, _ = filled(1000)
    for key in range(changed):
        logged.set(key, "marked")
    assert logged.table.needs_marks() is needed
    if not needed:
        logged.data[999] = "not marked"
    logged.checkpoint()
    assert logged.restored() == logged.data
    assert logged.table.needs_marks()
