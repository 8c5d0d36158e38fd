import gzip
import re
import signal
import threading

import pytest
from websockets.sync.client import connect
from websockets.sync.server import serve

from tests.adapters.cli.commands import run, started

FRAMES = ['{"n": 1}', "pong", '{\n"n": 2}', b"\x00\xff"]


@pytest.fixture
def feed():
    """A server that wants a header and a subscription, and closes once its frames are sent."""

    def handle(client):
        if client.request.headers.get("X-Key") == "k" and client.recv() == "go":
            for frame in FRAMES:
                client.send(frame)

    with serve(handle, "127.0.0.1", 0) as server:
        thread = threading.Thread(target=server.serve_forever)
        thread.start()
        url = f"ws://127.0.0.1:{server.socket.getsockname()[1]}"
        yield url, "--header", "X-Key: k", "--subscribe", "go"
    thread.join()


def test_a_replay_gives_back_every_frame_that_was_recorded(feed, tmp_path):
    url, *flags = feed
    path = tmp_path / "feed.log.gz"
    result = run("record", url, path, *flags, "--no-reconnect")
    assert (result.returncode, result.stderr) == (0, f"Recorded 4 messages in {path}.\n")
    assert re.match(rb'\d{10}\.\d+: {"n": 1}\n', gzip.decompress(path.read_bytes()))
    with started("replay", path) as server:
        with connect(server.stdout.readline().strip(), proxy=None) as client:
            assert list(client) == FRAMES
        server.terminate()
        assert (server.wait(), server.stderr.read()) == (143, "")


def test_a_recorder_goes_on_after_a_close_and_leaves_a_whole_file_when_stopped(feed, tmp_path):
    url, *flags = feed
    with started("record", url, tmp_path / "feed.gz", *flags) as recorder:
        assert "Connecting again" in recorder.stderr.readline()
        recorder.send_signal(signal.SIGINT)
        assert recorder.wait() == 130
    assert len(gzip.decompress((tmp_path / "feed.gz").read_bytes()).splitlines()) >= len(FRAMES)
