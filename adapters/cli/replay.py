"""`streamtable replay`: serves a recording until it is stopped."""

import asyncio
import contextlib
import sys
from argparse import Namespace

from streamtable.adapters import websocket
from streamtable.adapters.cli.text import say
from streamtable.adapters.websocket.recording import read_recording


async def run(options: Namespace) -> None:
    """Run the command."""
    replay = websocket.replay(options.path, options.speed, port=options.port)
    async with contextlib.aclosing(read_recording(options.path)) as frames:
        await anext(frames, None)  # so that a wrong file fails now, not for the first client
    async with replay as url:
        print(url, flush=True)
        if sys.stderr.isatty():
            say("Each client gets the whole recording, and then a close. Ctrl-C stops.")
        await asyncio.Future()
