"""Measures our own side of each figure in this checkout and in another revision, in one run."""

import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pyarrow.parquet

import streamtable as st
from benchmarks import checkpointed, data, endurance, large_state, live, report, scaling, workloads
from benchmarks.common import UPDATING_WORKLOADS, WORKLOADS, Job, Result, main
from benchmarks.turns import check_same, side_by_side
from benchmarks.updating import changes, growth, stalls, viewed
from streamtable.adapters import frames

ROOT = Path(__file__).parent.parent
SECONDS_OF_TURNS = 12
ROUNDS = 7

_servers = ExitStack()  # left open: a contestant is killed with its children


def _from_file(run: Callable, workload: str, suffix: str, folder: Path) -> Callable[[], Result]:
    return partial(run, Job.over(workload, folder, suffix))


def _from_frame(workload: str, folder: Path) -> Callable[[], Result]:
    table = frames.read(pyarrow.parquet.read_table(folder / "trades.parquet"))
    return lambda: st.run_sync(workloads.tally(workloads.query(workload, table)))


def _from_server(read: Callable, messages: Callable, folder: Path) -> Callable[[], Result]:
    url = _servers.enter_context(live.serving(messages(folder)))
    return lambda: st.run_sync(read(url))


# By section. Each makes a run whose CPU time counts, so that the two revisions can take turns.
IN_TURNS = {
    "workloads": {f"`{w}`": partial(_from_file, workloads.run, w, "jsonl") for w in WORKLOADS},
    "columns": {
        **{
            f"`{w}` from Parquet": partial(_from_file, workloads.run, w, "parquet")
            for w in ("tumble", "slide")
        },
        **{f"`{w}` from a frame": partial(_from_frame, w) for w in ("tumble", "slide")},
    },
    "live": {
        "Websocket with a schema": partial(_from_server, live.with_schema, live.flat_messages),
        "Websocket, nested": partial(_from_server, live.readme_example, live.nested_messages),
    },
    "scaling": {
        "12 overlapping windows": lambda _: scaling.overlapping(12),
        "3,600 overlapping windows": lambda _: scaling.overlapping(3600),
        "A thousand keys": lambda _: scaling.keyed(1000),
        "A million keys": lambda _: scaling.keyed(1_000_000),
        "A join on a thousand keys": lambda _: scaling.joined(1000),
        "A join on one key": lambda _: scaling.joined(1),
    },
    "endurance": {
        **{
            f"`{w}` with checkpoints": partial(_from_file, checkpointed.run, w, "jsonl")
            for w in WORKLOADS
        },
        "Sessions": partial(_from_file, endurance.run, "session", "jsonl"),
    },
    "updating-speed": {
        f"`{w}` {how}": partial(_from_file, run, w, "jsonl")
        for how, run in (("into a view", viewed.run), ("through `changes()`", changes.run))
        for w in UPDATING_WORKLOADS
    },
    "updating-growth": {
        "`top` of a thousand keys": lambda _: growth.leaders(1000),
        "`top` of a million keys": lambda _: growth.leaders(1_000_000),
    },
}

# These go by the wall clock or by a whole process, so the revisions alternate instead.
ALTERNATING = {
    "live": {
        "One event: median and p99, us": lambda _: st.run_sync(live.inbox_latency()),
        **{
            f"Stall, {kind} windows, ms": lambda _, kind=kind: [
                st.run_sync(live.longest_stall(kind))
            ]
            for kind in live.WINDOWS
        },
    },
    "endurance": {
        f"`{w}`: peak memory, MiB": lambda folder, w=w: endurance.run_alone(w, folder)[1:]
        for w in ("slide", "session", "interval")
    },
    "checkpoints": {
        "A million keys: writing, its stall, restoring, its stall, ms": lambda _: (
            large_state.measure("Running totals", checkpoints=0)[:4]
        ),
    },
    "updating-growth": {
        f"{name}: peak memory, MiB": lambda folder, name=name: [growth.peak_memory(name, folder)]
        for name in growth.BOUNDED
    },
    "updating-stalls": {
        f"{name}: stall and time, ms": lambda _, name=name: stalls.measure(name)[:2]
        for name in stalls.CASES
    },
}


def compare(revision: str, rows: int, sections: list[str]) -> str:
    """Return a table of the figures: the mean of runs in turns, or the median of the others."""
    with tempfile.TemporaryDirectory() as other:
        packages = ["git", "archive", revision, "streamtable", "adapters"]
        archive = subprocess.run(packages, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout
        subprocess.run(["tar", "-x", "-C", other], input=archive, check=True)
        Path(other, "benchmarks").symlink_to(ROOT / "benchmarks")
        if not _has_updating_tables(other):
            print(f"{revision} has no updating tables, so those are left out.", file=sys.stderr)
            sections = [section for section in sections if not section.startswith("updating")]
        lines = [
            [name, *(", ".join(f"{n:.3g}" for n in each) for each in (then, now, ratios))]
            for section in sections
            for name, then, now in _measure(section, [Path(other), ROOT], data.ensure(rows))
            for ratios in [[b / a for a, b in zip(then, now, strict=True)]]
        ]
    return report.table(["What (else CPU seconds)", revision, "Here", "Ratio"], lines)


def _has_updating_tables(tree: str) -> bool:
    probe = [sys.executable, "-c", "import streamtable; print(hasattr(streamtable, 'view'))"]
    return subprocess.check_output(probe, cwd=tree).strip() == b"True"


def _measure(section: str, trees: list[Path], folder: Path) -> Iterator[tuple]:
    in_turns = IN_TURNS.get(section, {})
    for name in [*in_turns, *ALTERNATING.get(section, {})]:
        print(name, file=sys.stderr)
        # With -m, Python imports from the working directory first.
        module = [sys.executable, "-m", "benchmarks.against", section, name, folder]
        commands = {str(tree): ["env", "-C", tree, *module] for tree in trees}
        if name in in_turns:
            results = side_by_side(commands, SECONDS_OF_TURNS).values()
            check_same(*results)
            yield name, *([result.seconds] for result in results)
            continue
        rounds = [
            [json.loads(subprocess.check_output(command)) for command in commands.values()]
            for _ in range(ROUNDS)
        ]
        by_tree = (zip(*runs, strict=True) for runs in zip(*rounds, strict=True))
        yield name, *([*map(statistics.median, figures)] for figures in by_tree)


if __name__ == "__main__":
    assert Path(st.__file__).is_relative_to(Path.cwd()), st.__file__
    part, figure, inputs = sys.argv.pop(1), sys.argv[1], Path(sys.argv[2])  # `main` takes two
    if figure in IN_TURNS.get(part, {}):
        once = IN_TURNS[part][figure](inputs)
        main(lambda _: once())
    else:
        print(json.dumps(ALTERNATING[part][figure](inputs)))
