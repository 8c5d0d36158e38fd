"""Keeps each read of a socket short, as megabytes at once would stall the loop."""

_READ_BYTES = 128 * 1024
# Room for all that one read of a TLS socket, at most 256 KiB, decrypts to.
_TLS_BUFFER_BYTES = 512 * 1024


def read_buffer(secure: bool) -> memoryview:
    """Return the room for one read."""
    return memoryview(bytearray(_TLS_BUFFER_BYTES if secure else _READ_BYTES))
