"""Measures every figure of docs/performance.md, and with --write puts them there."""

import argparse
import os
import platform
from collections.abc import Iterator
from importlib.metadata import version

import pyarrow.parquet

import streamtable as st
from benchmarks import (
    against,
    data,
    endurance,
    handloop,
    large_state,
    live,
    reactive,
    report,
    scaling,
    steps,
    workloads,
)
from benchmarks.common import WORKLOADS, Job, Result
from benchmarks.connectors import section as connectors
from benchmarks.ordinary import section as ordinary
from benchmarks.peers import environments, on_duckdb
from benchmarks.targets import (
    LOOP,
    OURS,
    Row,
    at_least,
    at_most,
    fastest,
    of,
    ratio,
    seconds_table,
    targets_table,
)
from benchmarks.turns import check_same, script, seconds_of, side_by_side, without_arrow
from benchmarks.updating import sections as updating
from streamtable.adapters import frames

ROWS = 2_000_000
LONG_RUN = 5  # times as many rows, over which Flink's JIT compiler pays off
BATCH = "DuckDB (batch)"
BY_ROWS = "streamtable, no pyarrow"


def measure_workload(workload: str, peers: list[str]) -> dict[str, Result | str]:
    folder = data.ensure(ROWS)
    commands = {
        LOOP: script("handloop", workload, folder),
        OURS: script("workloads", workload, folder),
        BY_ROWS: without_arrow(script("workloads", workload, folder)),
        **{peer: environments.command(peer, workload, folder) for peer in peers},
        BATCH: script("peers.on_duckdb", workload, folder),
    }
    if "Flink" in peers:
        long_folder = data.ensure(LONG_RUN * ROWS)
        commands["long"] = environments.command("Flink", workload, long_folder)
    engines = side_by_side(commands)
    long = engines.pop("long", None)
    check_same(*(result for result in engines.values() if isinstance(result, Result)))
    if isinstance(long, Result):
        check_same(long, on_duckdb.run(Job.over(workload, long_folder)))
        usual, pro_rata = engines["Flink"], long.seconds / LONG_RUN
        if isinstance(usual, str) or pro_rata < usual.seconds:
            engines["Flink"] = long._replace(seconds=pro_rata)
    return engines


def workload_targets(results: dict[str, dict[str, Result | str]]) -> Iterator[Row]:
    for workload, engines in results.items():
        times = {name: r.seconds for name, r in engines.items() if isinstance(r, Result)}
        most = 2 if workload == "interval" else 1.5
        what = f"`{workload}`, no pyarrow: time against the loop"
        yield at_most(what, times[BY_ROWS] / times[LOOP], most)


def columnar_targets() -> Iterator[Row]:
    yield from ordinary.large_file_targets()
    for workload, least in ("tumble", 3), ("slide", 2.5):
        job = Job.over(workload, data.ensure(ROWS), "parquet")
        query = workloads.query(workload, frames.read(pyarrow.parquet.read_table(job.trades)))
        from_frame = of(lambda _, query=query: st.run_sync(workloads.tally(query)), job)
        loop, file, frame = fastest(of(handloop.run, job), of(workloads.run, job), from_frame)
        check_same(loop, file, frame)
        for form, ours in ("Parquet", file), ("a frame", frame):
            what = f"`{workload}` from {form}: speed against the loop on Parquet"
            yield at_least(what, loop.seconds / ours.seconds, least)


def live_targets() -> Iterator[Row]:
    folder = data.ensure(ROWS)
    clients = {name: script("live", name, folder) for name in live.CLIENTS}
    bare, typed, untyped, declared = seconds_of(clients)
    rates = [f"{live.MESSAGES / each / 1e6:.2f} M messages/s" for each in (typed, untyped)]
    what = f"Websocket to a window, with a schema ({rates[0]}): speed against a bare loop"
    yield at_least(what, bare / typed, 3)
    what = f"The README's query, with no schema ({rates[1]}): speed against the first row"
    yield at_least(what, typed / untyped, 0.7)
    what = "The README's query, with no schema: speed against itself with a schema"
    yield at_least(what, declared / untyped, 0.7)

    pairs = [
        (st.run_sync(live.queue_latency()), st.run_sync(live.inbox_latency())) for _ in range(3)
    ]
    hops, ours = map(min, zip(*pairs, strict=True))
    spans = "median {:.0f} us, p99 {:.0f} us"
    what = f"One event, inbox to reader ({spans.format(*ours)}), "
    what += f"against three queue hops ({spans.format(*hops)})"
    yield at_most(what, ours[0] / hops[0], 6)
    for kind in live.WINDOWS:
        stall = min(st.run_sync(live.longest_stall(kind)) for _ in range(3))
        yield at_most(
            f"The host's longest stall while 500,000 {kind} windows fire", stall, 75, " ms"
        )


def scaling_targets() -> Iterator[Row]:
    bare = f"a bare loop's is {ratio(scaling.keyed_loop, 1000, 1_000_000):.3g}x"
    for what, *shapes in (
        ("3,600 overlapping windows against 12", scaling.overlapping, 12, 3600),
        (f"A million keys against a thousand ({bare})", scaling.keyed, 1000, 1_000_000),
        ("A join on one hot key against a thousand keys", scaling.joined, 1000, 1),
    ):
        yield at_most(f"{what}: cost per row in and out", ratio(*shapes), 2)
    what = "`event_time(per=)` with 1,000 values against one watermark: cost per row in and out"
    yield what, f"{ratio(scaling.watermarks, 1, 1000):.3g}x"


def endurance_targets() -> Iterator[Row]:
    for workload in "slide", "session", "interval":
        small, large = (
            min(endurance.run_alone(workload, data.ensure(rows)) for _ in range(2))
            for rows in (ROWS // 10, ROWS)
        )
        yield at_most(
            f"`{workload}` on ten times the input: peak memory ({large[1]:.0f} MiB)",
            large[1] / small[1],
            1.3,
        )
        yield at_most(f"`{workload}` on ten times the input: time", large[0] / small[0], 11)
    for workload in WORKLOADS:
        modules = "workloads", "checkpointed"
        commands = {name: script(name, workload, data.ensure(ROWS)) for name in modules}
        plain, saved = side_by_side(commands).values()
        check_same(plain, saved)
        yield at_most(
            f"`{workload}` with a checkpoint every second: time", saved.seconds / plain.seconds, 1.1
        )


SECTIONS = {
    "ordinary": ordinary.targets,
    "steps": steps.targets,
    "columns": columnar_targets,
    "live": live_targets,
    "reactive": reactive.targets,
    "connectors": connectors.targets,
    "scaling": scaling_targets,
    "endurance": endurance_targets,
    "updating-growth": updating.growth_targets,
    "updating-stalls": updating.stall_targets,
}


def workload_report(peers: list[str], write: bool) -> str:
    results = {workload: measure_workload(workload, peers) for workload in WORKLOADS}
    if write:
        report.chart({
            workload: [
                (engine, ROWS * (1.5 if workload == "interval" else 1) / result.seconds / 1e6)
                for engine, result in engines.items()
                if isinstance(result, Result) and engine not in (BATCH, BY_ROWS)
            ]
            for workload, engines in results.items()
        })  # fmt: skip
    ours = [f"{name} {version(name)}" for name in ("msgspec", "uvloop", "pyarrow", "duckdb")]
    theirs = [environments.PEERS[peer][0].replace("==", " ") for peer in peers]
    machine = f"{os.cpu_count()} cores ({platform.machine()}), Python {platform.python_version()}"
    versions = f"Measured on {machine}, with {', '.join(ours + theirs)}."
    return "\n\n".join([seconds_table(results), targets_table(workload_targets(results)), versions])


def main() -> None:
    names = ["workloads", "checkpoints", "updating-speed", *SECTIONS]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "--only",
        nargs="+",
        choices=[*names, "updating"],
        default=names,
        help="these sections; updating is all three of its own",
    )
    parser.add_argument(
        "--peers",
        nargs="*",
        choices=environments.PEERS,
        help="these, or with no names all, each in an environment of its own",
    )
    parser.add_argument("--write", action="store_true")
    parser.add_argument(
        "--against", metavar="REVISION", help="instead, compare this checkout with that revision"
    )
    args = parser.parse_args()
    chosen = [name for name in names if name.startswith(tuple(args.only))]
    if args.against:
        print(against.compare(args.against, ROWS, chosen))
        return
    peers = [] if args.peers is None else args.peers or list(environments.PEERS)
    for name in chosen:
        if name == "workloads":
            text = workload_report(peers, args.write)
        elif name == "checkpoints":
            text = large_state.figures()
        elif name == "updating-speed":
            text = updating.speed_report("Pathway" in peers)
        else:
            text = targets_table(SECTIONS[name]())
        print(f"{name}\n\n{text}\n", flush=True)
        if args.write:
            report.publish(name, text)


if __name__ == "__main__":
    main()
