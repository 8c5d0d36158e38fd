"""Gives each peer an environment of its own, and runs it there."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.common import Result
from benchmarks.data import FOLDER

PEERS = {
    "Bytewax": ["bytewax==0.21.1"],
    "csp": ["csp==0.19.1"],
    "Flink": ["apache-flink==2.3.0"],
    "Pathway": [
        "pathway==0.33.*",
        "opentelemetry-sdk<1.39",
        "opentelemetry-api<1.39",
        "opentelemetry-exporter-otlp-proto-grpc<1.39",
    ],
    "ReactiveX": ["reactivex==6.1.2"],
}
PATIENCE_SECONDS = 90

_TIMED_OUT = 124


def python_for(peer: str) -> Path:
    home = FOLDER / "environments" / peer.lower()
    if not (home / "complete").exists():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        subprocess.run(
            [home / "bin/pip", "install", "--quiet", "msgspec", *PEERS[peer]], check=True
        )
        (home / "complete").touch()
    return home / "bin/python"


def run(peer: str, workload: str, folder: Path) -> Result | str:
    """Return a peer's result, or why there is none."""
    if shutil.which("unshare") is None:
        sys.exit("Peers run with no network, as some report telemetry. That needs Linux's unshare.")
    loopback_only = [
        "unshare",
        "--net",
        "--map-root-user",
        "sh",
        "-c",
        'ip link set lo up && exec "$@"',
        "sh",
    ]
    script = [python_for(peer), "-m", f"benchmarks.peers.on_{peer.lower()}", workload, folder]
    patience = PATIENCE_SECONDS * (2 if peer == "Flink" else 1)  # it runs each query twice
    done = subprocess.run(
        [*loopback_only, "timeout", str(patience), *script], stdout=subprocess.PIPE, check=False
    )
    if done.returncode == _TIMED_OUT:
        return f"over {PATIENCE_SECONDS}"
    done.check_returncode()
    answer = json.loads(done.stdout.splitlines()[-1])
    return "-" if isinstance(answer, str) else Result(*answer)
