"""Ending the child process together with the JVM that it has started."""

import contextlib
import os
import signal
import subprocess
import sys


def kill_with_children(pid: int) -> None:
    """Kill a process that leads its own session, and those it started. This does not wait."""
    if sys.platform == "win32":  # which has no signal for a group
        command = ["taskkill", "/F", "/T", "/PID", str(pid)]
        subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    else:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(pid, signal.SIGKILL)
