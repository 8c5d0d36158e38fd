"""Whatever the shape of a source, the command that `peek` suggests puts every row in a window."""

import json
import shlex
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from streamtable.adapters.cli import main, paths

START = datetime(2024, 3, 15, 9, 30, tzinfo=UTC)
MOMENTS = [START + timedelta(seconds=20 * n) for n in range(12)]
MS = [int(moment.timestamp()) * 1000 for moment in MOMENTS]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def suggested(capfd):
    """Return the report, and the results of its command as a real shell splits it."""

    def suggested(name, text, *flags):
        Path(name).write_text(text)
        assert main(["peek", name, *flags]) == 0, capfd.readouterr().err
        report = capfd.readouterr().out
        split = ["sh", "-c", rf"printf '%s\0' {report.splitlines()[-1]}"]
        words = subprocess.run(split, capture_output=True, text=True, check=True).stdout
        assert main(words.split("\0")[1:-1]) == 0, (report, capfd.readouterr().err)
        return report, [json.loads(line) for line in capfd.readouterr().out.splitlines()]

    return suggested


def summary(results):
    return sum(row["n"] for row in results), results[0]["window_start"][:19]


def lines(values):
    return "".join(f"{json.dumps(value)}\n" for value in values)


def recording(messages):
    return "".join(f"{1_600_000_020 + n}.25: {json.dumps(m)}\n" for n, m in enumerate(messages))


MESSAGES = {
    "a list": lambda t: {"arg": {"id": "x"}, "data": [{"ts": str(t)}, {"ts": str(t)}]},
    "a timed envelope": lambda t: {"ts": MS[-1], "type": "x", "data": [{"T": t}, {"T": t}]},
    "a nested list": lambda t: {"params": {"fills": [{"at": t}, {"at": t}]}},
    "a list in a list": lambda t: {"events": [{"trades": [{"time": t}, {"time": t}]}]},
    "a list of arrays": lambda t: {"data": [["1.5", t], ["2.5", t]]},
    "arrays in an array": lambda t: [3, [["1.5", f"{t // 1000}.5"]] * 2, "trade", "A/B"],
    "objects in an array": lambda t: [3, [{"t": t}, {"t": t}]],
    "awkward names": lambda t: {"a.b": [{"it's [$x]": t, "`k'": k} for k in "xy"]},
    "the table's name": lambda t: {"t": [{"ts": t, "k": k, "n": k} for k in "xy"]},
}


@pytest.mark.parametrize("shape", MESSAGES)
@pytest.mark.parametrize(("name", "write"), [("feed.rec", recording), ("feed.jsonl", lines)])
def test_each_trade_of_a_list_is_a_row_with_its_own_time(shape, name, write, suggested):
    _, results = suggested(name, write([{"ok": True}, *map(MESSAGES[shape], MS)]))
    assert summary(results) == (24, "2024-03-15T09:30:00")


def test_a_list_that_is_a_detail_of_a_timed_row_is_left_whole(suggested):
    orders = [{"id": 1, "who": "a", "ts": t, "steps": [{"at": t}] * 3} for t in MS]
    assert summary(suggested("orders.jsonl", lines(orders))[1])[0] == 12


@pytest.mark.parametrize(
    ("name", "write"), [("a.rec", recording), ("a.jsonl", lines), ("a", lines)]
)
def test_an_array_is_a_row_and_its_time_is_not_an_identifier(name, write, suggested):
    messages = [[9, "te", [1_400_000_000 + n, t, 0.5]] for n, t in enumerate(MS)]
    _, results = suggested(name, write([*messages, [9, "hb"]]))
    assert summary(results) == (12, "2024-03-15T09:30:00")


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    "document",
    [
        {"ts": MS[-1], "count": 12, "readings": [{"ts": t} for t in MS]},
        {"features": [{"properties": {"time": t}, "at": [1.5, 2.5]} for t in MS]},
        {"links": [{"rel": "next"}], "hits": {"hits": [{"_source": {"@t": t}} for t in MS]}},
        {"hourly": {"time": [moment.isoformat() for moment in MOMENTS]}},
        [[t, "1.5", "]["] for t in MS],
    ],
)
def test_a_document_gives_its_records(document, indent, suggested):
    _, results = suggested("page.json", json.dumps(document, indent=indent))
    assert summary(results) == (12, "2024-03-15T09:30:00")


def test_a_nested_time_replaces_no_column(suggested):
    rows = [{"ts": "xy"[n % 2], "meta": {"ts": t}} for n, t in enumerate(MS)]
    assert {row["ts"] for row in suggested("a.jsonl", lines(rows))[1]} == {"x", "y"}


@pytest.mark.parametrize("name", ["app.log", "messages"])
@pytest.mark.parametrize(
    ("line", "first"),
    [
        ("%Y-%m-%d %H:%M:%S,120 INFO saved, at last", "2024-03-15T09:30:00"),
        ("[%Y-%m-%dT%H:%M:%S.123456789Z] saved", "2024-03-15T09:30:00"),
        ("%Y-%m-%d %H:%M:%S.120 +0100 INFO due 2001-01-01 00:00:00", "2024-03-15T08:30:00"),
        ("WARN [main] %Y-%m-%d %H:%M:%S disk is full", "2024-03-15T09:30:00"),
        ("<34>1 %Y-%m-%dT%H:%M:%S-02:00 host su - - failed", "2024-03-15T11:30:00"),
        ('::1 - - [%d/%b/%Y:%H:%M:%S -0700] "GET /a,b HTTP/1.1" 200 5', "2024-03-15T16:30:00"),
        ("%Y/%m/%d %H:%M:%S [error] 7#7: no file", "2024-03-15T09:30:00"),
        ("[%a %b %d %H:%M:%S.000001 %Y] [core:error] no file", "2024-03-15T09:30:00"),
        ("%m/%d/%Y %I:%M:%S %p job has ended", "2024-03-15T09:30:00"),
        ("%b %d %H:%M:%S host sshd[12]: valid until 2001-01-01 00:00:00", "-03-15T09:30:00"),
        ("level=info ts=%Y-%m-%dT%H:%M:%SZ msg=saved", "2024-03-15T09:30:00"),
        ("%m-%d %H:%M:%S.000  1702  2395 D saved", "-03-15T09:30:00"),
        ("I%m%d %H:%M:%S.000001 1 main.go:5] started", "-03-15T09:30:00"),
    ],
)
def test_a_line_of_a_log_has_the_time_that_it_starts_with(name, line, first, suggested):
    _, results = suggested(name, "".join(f"{moment:{line}}\n" for moment in MOMENTS))
    count, start = summary(results)
    assert (count, start[-len(first) :]) == (12, first)


@pytest.mark.parametrize("start", ["2022-12-29", "2023-02-26", "2024-02-26", "2024-02-29"])
def test_a_system_log_goes_over_new_year_and_the_end_of_february(start, suggested):
    moments = [datetime.fromisoformat(start) + timedelta(hours=6 * n) for n in range(24)]
    log = "".join(f"{each:%b} {each.day:2} {each:%H:%M:%S} host cron[7]: ran\n" for each in moments)
    report, results = suggested("syslog", log)
    days = [datetime.fromisoformat(row["window_start"]) for row in results]
    assert [row["n"] for row in results] == [4] * 6
    assert [(day.month, day.day) for day in days] == [(m.month, m.day) for m in moments[::4]]
    assert days[-1] - days[0] <= timedelta(6)
    assert f"--year {days[0].year}" in report
    assert "No row came out of order" in report


@pytest.mark.parametrize("line", ["{}.120 5 TCP_MISS/200", "{}: job started", "[{}.000001] usb"])
def test_a_log_may_count_in_seconds(line, suggested):
    _, results = suggested("a.log", "".join(line.format(t // 1000) + "\n" for t in MS))
    assert summary(results) == (12, "2024-03-15T09:30:00")


def test_the_lines_of_a_traceback_have_the_time_of_their_entry(suggested):
    entry = "%Y-%m-%d %H:%M:%S ERROR no\nTraceback:\n  a\n  b\nKeyError: 2001-01-01 00:00:00\n"
    report, results = suggested("a.log", "".join(f"{moment:{entry}}" for moment in MOMENTS))
    assert [row["n"] for row in results] == [5] * 12
    assert "48 lines with no time" in report


def test_dates_that_can_be_read_two_ways_are_called_ambiguous(suggested):
    text = "when,v\n" + "".join(f"03/0{day}/2024 10:00,1\n" for day in range(4, 10))
    report, results = suggested("a.csv", text)
    assert summary(results) == (6, "2024-03-04T00:00:00")
    assert "ambiguous" in report


@pytest.mark.parametrize("mark", [",", ";", "\t"])
def test_the_first_line_of_a_file_with_no_header_is_a_row(mark, suggested):
    text = "".join(f"{1_400_000_000 + n}{mark}a{mark}{t}\n" for n, t in enumerate(MS))
    report, results = suggested("a.csv", text, "--delimiter", mark)
    assert summary(results) == (12, "2024-03-15T09:30:00")
    assert "Line 1 holds values" in report


def test_days_may_be_numbers(suggested):
    text = "".join(f"{20240301 + n},1.5\n" for n in range(9))
    assert summary(suggested("a.csv", text)[1]) == (9, "2024-03-01T00:00:00")


def test_a_row_that_peek_skipped_does_not_end_the_command(suggested):
    text = lines({"ts": t} for t in MS) + "{broken\n"
    assert summary(suggested("a.jsonl", text)[1])[0] == 12


@pytest.mark.parametrize("rare", [{"closed_at": MS[0]}, {"history": [{"ts": t} for t in MS * 9]}])
def test_a_time_that_few_rows_have_is_not_picked(rare, suggested):
    rows = [{"v": 0, **rare}, *({"v": n} for n in range(11))]
    report, results = suggested("a.jsonl", lines(rows))
    assert ("--event-time" in report.splitlines()[-1], len(results)) == (False, 10)
    assert summary(suggested("a.rec", recording(rows))[1]) == (12, "2020-09-13T12:27:00")


def test_a_date_in_a_few_messages_is_not_the_time_of_a_log(suggested):
    report, _ = suggested("a.log", "step done\n" * 9 + "due on 2024-03-15 09:30:00\n")
    assert shlex.split(report.splitlines()[-1])[2] == "SELECT * FROM t LIMIT 10"


@pytest.mark.parametrize(
    "path", [("a", "b"), ("a", None, 0, "c"), ("a.b", "[]", '"\\'), ("\x1b", ""), ("é x",)]
)
def test_a_path_is_read_back_as_it_was_written(path):
    assert paths.parse(paths.spell(path)) == path
    assert paths.spell(path).isprintable()
