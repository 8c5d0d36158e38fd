"""State on its way through a checkpoint, with no store."""

from streamtable.state import patches
from streamtable.state.codec import Codec
from streamtable.state.logs import replay


def as_stored(state):
    """Return what a checkpoint of all of an operator's state gives back."""
    codec = Codec()
    stored = codec.loads(codec.dumps(state.dump_cells()))
    for name, table in state.tables.items():
        stored[name] = replay(map(codec.dumps, patches.of_all(table.data, table.content)), codec)
    return stored
