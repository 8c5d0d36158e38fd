import json
import re
import socket

import pytest

from streamtable.adapters.cli import main, survey, times
from streamtable.adapters.cli.suggestion import has_secrets
from tests.adapters.cli.commands import BINANCE, FLIGHTS, rows_of, shell
from tests.support import real_data


def peek(capfd, *arguments):
    assert main(["peek", *map(str, arguments)]) == 0
    return capfd.readouterr().out


@pytest.mark.parametrize(
    ("name", "rows", "facts"),
    [
        (FLIGHTS, 27_004, [r"dep_delay +int", "19,445 of 27,004 rows .* worst by 18h"]),
        (BINANCE, 1_535, ["data.E holds Unix time in ms", "9 of 1,535 rows .* worst by 4ms"]),
    ],
)
def test_the_disorder_is_measured_and_the_command_loses_no_row(name, rows, facts, capfd):
    report = peek(capfd, real_data(name), "--duration", "1m")
    for fact in facts:
        assert re.search(fact, report), report
    result = shell(report.splitlines()[-1])
    assert (sum(row["n"] for row in rows_of(result)), result.stderr) == (rows, "")


def test_the_command_survives_awkward_names(tmp_path, capfd):
    path = tmp_path / "it's $HOME.jsonl"
    rows = [{"select": 1_700_000_000 + n, 'a `b` "$c"': "xy"[n % 2]} for n in range(8)]
    path.write_text("\n".join(map(json.dumps, rows)))
    result = shell(peek(capfd, path).splitlines()[-1])
    assert [row['a `b` "$c"'] for row in rows_of(result)] == list("xyxyxyxy")


def test_a_silent_feed_ends_the_wait_with_advice(capfd):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"tcp://127.0.0.1:{listener.getsockname()[1]}"
        assert main(["peek", address, "--duration", "50ms"]) == 1
    assert "gave no rows" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ({"id": 1_700_000_000, "sent_at": 1_700_000_000_000_000}, ("sent_at", "us")),
        ({"a": {"b": "1700000000000"}}, ("a.b", "ms")),
        ({"day": 20240102, "when": "2024-01-02T03:04:05Z"}, ("when", None)),
        ({"sequence": 600_859_600_576, "time": "soon", "on": True}, None),
    ],
)
def test_the_likely_time_and_its_unit(row, expected):
    found = times.times_of([row], survey.columns_of([row]))
    assert next(((time.column.name, time.spelling.unit) for time in found), None) == expected


@pytest.mark.parametrize(
    ("source", "secret"),
    [
        ("wss://example.com/stream?streams=btcusdt@aggTrade/ethusdt@bookTicker", False),
        ("wss://example.com/ws/btcusdt@aggTrade", False),
        ("wss://example.com/ws?key=abc", True),
        ("wss://example.com/ws/Ab12Cd34", True),
        ("ws://token@localhost/feed", True),
    ],
)
def test_a_url_that_may_hold_a_secret_is_not_repeated(source, secret):
    assert has_secrets(source) == secret
