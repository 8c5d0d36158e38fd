"""Jobs that had run to the end of their input. They are run in the folder of their files."""

from dataclasses import dataclass
from pathlib import Path

import streamtable as st
from streamtable import col
from streamtable.adapters import files
from tests.stores.archives import STORE


@dataclass(frozen=True)
class Finished:
    output: str

    async def record(self, folder):
        Path("in.csv").write_text("k,v,ts\na,1,0\nb,2,3\na,3,12\n")
        return await self.run(checkpoint=folder / STORE)

    async def run(self, **options):
        windows = files.read("in.csv").event_time("ts", unit="ms").group_by("k").time_window("10ms")
        sums, results = windows.select("k", col("v").sum()), []
        await st.run(sums.into(files.write(self.output)), sums.into(results.append), **options)
        return list(map(repr, results))


CASES = {
    "csv": Finished("out.csv"),
    "json-array": Finished("out.json"),
    "parquet": Finished("out.parquet"),
}
