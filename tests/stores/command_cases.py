"""Jobs of the command line. They are run in the folder of their files."""

import asyncio
import sys
from dataclasses import dataclass

from tests.stores import input_files as made
from tests.stores.archives import STORE


@dataclass(frozen=True)
class Command:
    """One case: a query over a recording, which is run to its end."""

    query: str

    async def record(self, folder):
        made.save({"feed.rec": "".join(f'{1_700_000_000 + n}.5: {{"n": {n}}}\n' for n in range(8))})
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-m", "streamtable", *self.arguments
        )
        assert await process.wait() == 0
        return []

    @property
    def arguments(self):
        return ["sql", self.query, "--table", "t=feed.rec", "--checkpoint", STORE]


CASES = {
    "recording": Command(
        "SELECT window_start, COUNT(*) AS n FROM TABLE(TUMBLE(TABLE t, DESCRIPTOR(row_time), "
        "INTERVAL '5' SECOND)) GROUP BY window_start, window_end"
    )
}
