"""Runs the installed command as a user would: in a pipe, or on a pseudo-terminal."""

import contextlib
import fcntl
import json
import os
import pty
import re
import select
import struct
import subprocess
import sysconfig
import termios
from pathlib import Path
from subprocess import PIPE

SCRIPTS = Path(sysconfig.get_path("scripts"))
BINANCE = "binance-futures-ws-2021-07-22.log.gz"
FLIGHTS = "nyc-flights-2013-01.csv.gz"
PATIENCE = 60
HEIGHT = 24

_STYLING = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
# Unbuffered output would hide a missing flush, and without bytecode each start is slow.
_OVERRIDES = ("COLUMNS", "LINES", "FORCE_COLOR", "PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE")


def environment():
    kept = {name: value for name, value in os.environ.items() if name not in _OVERRIDES}
    return {**kept, "TERM": "xterm", "PATH": f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}"}


def run(*arguments, **options):
    command = [SCRIPTS / "streamtable", *arguments]
    return subprocess.run(
        command, capture_output=True, text=True, env=environment(), timeout=PATIENCE, **options
    )


def shell(line, **options):
    command = ["bash", "-o", "pipefail", "-c", line]
    return subprocess.run(
        command, capture_output=True, text=True, env=environment(), timeout=PATIENCE, **options
    )


def rows_of(result):
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


@contextlib.contextmanager
def started(*arguments, **options):
    streams = {"stdin": PIPE, "stdout": PIPE, "stderr": PIPE, **options}
    command = [SCRIPTS / "streamtable", *arguments]
    with subprocess.Popen(command, text=True, env=environment(), **streams) as process:
        try:
            yield process
        finally:
            process.kill()


class Terminal:
    """The far side of a pseudo-terminal. `raw` is all that has been written to it."""

    def __init__(self, descriptor, process):
        self.process = process
        self._descriptor, self._received = descriptor, b""

    @property
    def raw(self):
        return self._received.decode(errors="ignore")

    @property
    def text(self):
        return _STYLING.sub("", self.raw).replace("\r\n", "\n").replace("\r", "\n")

    def wait_for(self, pattern):
        while not re.search(pattern, self.text):
            assert self._read(), f"it ended without {pattern!r}:\n{self.text}"

    @property
    def lines(self):
        """What a person would find, history included, after the cursor's moves and erasures."""
        lines, row, column, top = [""], 0, 0, 0
        for piece in re.findall(rf"{_STYLING.pattern}|[\r\n]|[^\x1b\r\n]+", self.raw):
            if piece == "\r":
                column = 0
            elif piece == "\n":
                row += 1
                lines += [""] * (row == len(lines))
                top = max(top, row - HEIGHT + 1)
            elif piece == "\x1b[1A":
                row = max(top, row - 1)
            elif piece == "\x1b[2K":
                lines[row] = ""
            elif not piece.startswith("\x1b"):
                line, end = lines[row].ljust(column), column + len(piece)
                lines[row], column = line[:column] + piece + line[end:], end
        return [" ".join(line.split()) for line in lines if line.strip("─ ")]

    def wait_for_rows(self, *expected):
        """Wait until there are just these lines, and below them the job's counts."""
        while not (self.lines[:-1] == list(expected) and " in, " in self.lines[-1]):
            assert self._read(), self.lines

    def press(self, keys):
        os.write(self._descriptor, keys)

    def exit_code(self):
        while self._read():
            pass
        return self.process.wait(PATIENCE)

    def _read(self):
        assert select.select([self._descriptor], [], [], PATIENCE)[0], self.lines
        try:
            self._received += (data := os.read(self._descriptor, 65536))
        except OSError:  # how Linux says that the other side has closed
            return False
        return bool(data)


@contextlib.contextmanager
def on_terminal(*arguments, columns=80, **options):
    """Run a command with a controlling terminal, so that Ctrl-C is a key."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", HEIGHT, columns, 0, 0))
    options = {"stdin": theirs, "stdout": theirs, "stderr": theirs, **options}
    try:
        with started(
            *arguments,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(2, termios.TIOCSCTTY, 0),
            **options,
        ) as process:
            os.close(theirs)
            yield Terminal(ours, process)
    finally:
        os.close(ours)
