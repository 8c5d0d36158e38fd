"""Times each query, checks its answer against DuckDB's, and prints a Markdown table."""

import argparse
import gc
import re
import sys
import time

import streamtable as st
from benchmarks.nexmark.answers import Site, stream_answer
from benchmarks.nexmark.generator import generate
from benchmarks.nexmark.queries import QUERIES


async def fastest_run(table: st.Table, runs: int) -> float:
    """Return the least processor time in which all the results, or all the changes, were made."""
    times = []
    for _ in range(runs):
        started = time.process_time()
        async for _batch in table.batches("tuples"):
            pass
        times.append(time.process_time() - started)
    return min(times)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.nexmark", description=__doc__)
    parser.add_argument("queries", nargs="*", help=f"any of {' '.join(QUERIES)}; by default all")
    parser.add_argument("--events", type=int, default=200_000)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.queries) - QUERIES.keys():
        parser.error(f"there is no query {min(unknown)}")
    if options.events < 50 or options.runs < 1:
        parser.error("it takes at least 50 events and 1 run")

    rows = generate(options.events)
    site, all_equal = Site(rows), True
    gc.freeze()  # the input stands in for a source, so collecting it is no part of a query
    print("| Query | Rows in | Rows out | Rows in per second | Equals DuckDB |")
    print("| --- | ---: | ---: | ---: | --- |")
    for name in options.queries or QUERIES:
        query = QUERIES[name]
        table = site.stream(query)
        seconds = st.run_sync(fastest_run(table, options.runs))
        results = site.results(query)
        equal = stream_answer(query, results) == site.batch_answer(query)
        all_equal &= equal
        read = set(re.findall(r"(?:FROM|JOIN|TABLE) (?:live_)?(\w+)", query.stream)) & rows.keys()
        rows_in = sum(len(rows[source]) for source in read)
        print(
            f"| {name} {query.title} | {rows_in:,} | {len(results):,} "
            f"| {round(rows_in / seconds, -3):,.0f} | {'yes' if equal else 'NO'} |",
            flush=True,
        )
    return 0 if all_equal else 1


if __name__ == "__main__":
    sys.exit(main())
