import socket

import pytest


@pytest.fixture
def server():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(60)
        yield listener, f"t=tcp://127.0.0.1:{listener.getsockname()[1]}"
