"""A command as a process: its signals, its warnings and its exit code."""

import asyncio
import io
import logging
import os
import signal
import sys
from collections.abc import Awaitable, Callable

import streamtable as st
from streamtable.adapters.cli.text import say, with_flags

_FAILED, _MISTAKE, _SIGNALLED = 1, 2, 128
_STOPS = (signal.SIGINT, signal.SIGTERM)


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # An error is a job's failure, which is reported when it is raised.
        if record.levelno == logging.WARNING:
            say(f"warning: {with_flags(record.getMessage())}")
        elif record.levelno == logging.INFO:  # only if the command has asked for these
            say(with_flags(record.getMessage()))


def execute(command: Callable[[], Awaitable[None]]) -> int:
    """Run a command, and return its exit code. Only a bug of ours ends in a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    logger, handler = logging.getLogger("streamtable"), _Warnings()
    logger.addHandler(handler)
    level = logger.level
    try:
        code = st.run_sync(_until_signal(command))
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _SIGNALLED + signal.SIGINT
    except BrokenPipeError:
        # The reader has all that it wants. Python would complain when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (st.Error, OSError) as error:
        say(f"error: {with_flags(str(error))}")
        if isinstance(error, st.RowError):
            say("To go on past bad rows, add --on-error skip.")
        return _MISTAKE if isinstance(error, st.PlanError) else _FAILED
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
    return code


async def _until_signal(command: Callable[[], Awaitable[None]]) -> int:
    """Cancel the command on the first signal, so that it can finish up. A second one kills."""
    received: list[int] = []
    task = asyncio.ensure_future(command())

    def stop(number: int, frame: object) -> None:
        received.append(number)
        for other in _STOPS:
            signal.signal(other, signal.SIG_DFL)
        task.get_loop().call_soon_threadsafe(task.cancel)

    before = {number: signal.signal(number, stop) for number in _STOPS}
    try:
        await asyncio.wait([task])
    finally:
        if not received:
            for number, handler in before.items():
                signal.signal(number, handler)
    if not task.cancelled():
        task.result()
    return _SIGNALLED + received[0] if received else 0
