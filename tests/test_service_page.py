"""docs/service.md: its files and commands, as they stand there, in real processes."""

import contextlib
import json
import re
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from subprocess import PIPE, STDOUT

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.adapters.cli.commands import environment
from tests.docs import examples
from tests.support import ROOT

PAGE = "docs/service.md"
TEXT = (ROOT / PAGE).read_text()
FILES = {example.source.split()[1]: example for example in examples(PAGE)}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("UVICORN_PORT", "0")
    for name, example in FILES.items():
        Path(name).write_text(example.source)


def command(start):
    """Return the page's one shell block that starts so."""
    [block] = re.findall(rf"```sh\n({re.escape(start)}.*?)```", TEXT, re.DOTALL)
    return block


def shell(lines):
    done = subprocess.run(["sh", "-ec", lines], capture_output=True, text=True, env=environment())
    assert done.returncode == 0, done.stderr
    return done.stdout


@contextlib.contextmanager
def started(line):
    arguments = ["sh", "-c", f"exec env {line}"]
    with subprocess.Popen(arguments, stdout=PIPE, stderr=STDOUT, text=True, env=environment()) as p:
        try:
            yield p
        finally:
            p.kill()


@contextlib.contextmanager
def serving(start="uvicorn", end=signal.SIGTERM):
    with started(command(start)) as process:
        said = ""
        while not (url := re.search(r"http://127\.0\.0\.1:\d+", said)):
            line = process.stdout.readline()
            assert line, said
            said += line
        once = {"Connection": "close"}  # uvicorn drops a connection after a 500
        with httpx.Client(base_url=url[0], headers=once, trust_env=False, timeout=30) as client:
            yield client
        process.send_signal(end)
        said = process.communicate()[0]
        assert ("Application shutdown complete" in said) == (end == signal.SIGTERM), said


def refusal(start):
    with started(command(start)) as process:
        said = process.communicate()[0]
    assert process.returncode != 0
    assert "Uvicorn running" not in said
    return said


def order(client, amount):
    answer = client.post("/orders", params={"customer": "ann", "amount": amount})
    assert answer.status_code == 204


def column(path, name):
    return [json.loads(line)[name] for line in Path(path).read_text().splitlines()]


def test_what_the_service_has_acknowledged_survives_a_kill():
    with serving(end=signal.SIGKILL) as client:
        for amount in ("1", "ten", "2"):
            order(client, amount)
        health = client.get("/health")
        assert (health.status_code, health.json()) == (200, [])
        families = text_string_to_metric_families(client.get("/metrics").text)
        values = {s.name: s.value for f in families for s in f.samples if "job_name" in s.labels}
        assert values["streamtable_rows_in_total"] == 3
        assert values["streamtable_bad_rows_total"] == 1
    with serving() as client:
        assert client.get("/customers").json() == [{"customer": "ann", "spent": 3}]
    assert column("orders.jsonl", "amount") == [1, 2]
    assert column("bad-rows.jsonl", "row") == [{"customer": "ann", "amount": "ten"}]
    assert not Path("state.db.lock").exists()  # SIGTERM has let the job close its store


def test_a_service_whose_job_has_failed_is_unhealthy_and_acknowledges_nothing():
    with serving(end=signal.SIGKILL) as client:
        order(client, "1")
        Path("state.db").write_bytes(b"not a store" * 1000)
        answer = client.post("/orders", params={"customer": "ann", "amount": "2"})
        assert answer.status_code == 500
        health = client.get("/health")
        assert health.status_code == 503
        assert health.json()[0].startswith("The job has failed")


def test_a_change_is_planned_refused_upgraded_and_taken_back():
    [diff] = re.findall(r"```diff\n(.*?)```", TEXT, re.DOTALL)
    lines, old = diff.splitlines(keepends=True), FILES["query.py"].source
    before = "".join(line[1:] for line in lines if line[0] != "+")
    with serving() as client:
        order(client, "1")
        Path("query.py").write_text(old.replace(before, "".join(line[1:] for line in lines)))
        assert shell("python plan.py") == FILES["plan.py"].printed
        assert "Another job is using" in refusal("UPGRADE=1")
    assert "upgrade=True" in refusal("uvicorn")
    with serving("UPGRADE=1") as client:
        order(client, "10")
        assert client.get("/customers").json() == [{"customer": "ann", "spent": 11, "orders": 1}]

    Path("query.py").write_text(old)
    shell(command("rm -f"))
    with serving() as client:
        order(client, "100")
        assert client.get("/customers").json() == [{"customer": "ann", "spent": 101}]
    assert column("orders.jsonl", "amount") == [1, 100]


def test_a_backup_from_beside_a_busy_job_is_restored():
    with serving() as client, ThreadPoolExecutor() as threads:
        order(client, "1")
        backup, sent = threads.submit(shell, "python backup.py"), 1
        while not backup.done():
            order(client, "1")
            sent += 1
        backup.result()
        order(client, "1000")
    Path("state.db").write_bytes(b"lost")
    shell(command("streamtable inspect"))
    with serving() as client:
        [customer] = client.get("/customers").json()
    assert 1 <= customer["spent"] <= sent
    assert sum(column("orders.jsonl", "amount")) == customer["spent"]


@pytest.mark.skipif(not shutil.which("sqlite3"), reason="SQLite's shell is not installed")
def test_sqlites_shell_backs_up_a_running_job():
    with serving() as client:
        order(client, "1")
        shell(command("sqlite3"))
    assert re.search(r" 1 +\d+ +totals", shell("streamtable inspect backup.db"))


def test_a_plain_program_takes_a_last_checkpoint_on_either_signal():
    for hits, number in enumerate((signal.SIGTERM, signal.SIGINT, signal.SIGTERM), 1):
        with open("access.jsonl", "a") as log:
            log.write('{"path": "/"}\n')
        with started(f"{sys.executable} follow.py") as process:
            assert json.loads(process.stdout.readline()) == {"path": "/", "hits": hits}
            process.send_signal(number)
            assert (process.communicate()[0], process.returncode) == ("", 0)
