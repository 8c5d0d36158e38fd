"""The figures of updating tables, beside their targets."""

from collections.abc import Iterator

from benchmarks import data, scaling
from benchmarks.common import UPDATING_WORKLOADS, Job, Result
from benchmarks.peers import environments
from benchmarks.targets import LOOP, Row, at_least, at_most, ratio, seconds_table, targets_table
from benchmarks.turns import check_same, script, side_by_side
from benchmarks.updating import growth, stalls

ROWS = 1_000_000
SHORT_ROWS, LONG_ROWS = 200_000, 2_000_000
VIEW, CHANGES = "streamtable, into a view", "streamtable, through `changes()`"
STATIC, LIVE = "Pathway, static", "Pathway, fed live"


def measure_workload(workload: str, with_pathway: bool) -> dict[str, Result | str]:
    folder = data.ensure(ROWS)
    commands = {
        LOOP: script("updating.handloop", workload, folder),
        VIEW: script("updating.viewed", workload, folder),
        CHANGES: script("updating.changes", workload, folder),
    }
    if with_pathway:
        data.number_trades(Job.over(workload, folder))
        commands[STATIC] = environments.command("Pathway", workload, folder, "_updating")
        commands[LIVE] = environments.command("Pathway", workload, folder, "_live")
    engines = side_by_side(commands)
    check_same(*(result for result in engines.values() if isinstance(result, Result)))
    return engines


def speed_targets(results: dict[str, dict[str, Result | str]]) -> Iterator[Row]:
    for workload, engines in results.items():
        times = {name: r.seconds for name, r in engines.items() if isinstance(r, Result)}
        yield at_most(f"`{workload}`: time against the loop", times[VIEW] / times[LOOP], 2.5)
        for peer, least in (STATIC, 2), (LIVE, 5):
            if peer in times:
                what = f"`{workload}`: speed against {peer}"
                yield at_least(what, times[peer] / times[VIEW], least)


def speed_report(with_pathway: bool) -> str:
    results = {name: measure_workload(name, with_pathway) for name in UPDATING_WORKLOADS}
    return f"{seconds_table(results)}\n\n{targets_table(speed_targets(results))}"


def growth_targets() -> Iterator[Row]:
    bare = f"a bare dict loop's is {ratio(scaling.keyed_loop, 1000, 1_000_000):.3g}x"
    what = f"`top` over a million keys against a thousand ({bare}): cost per row"
    yield at_most(what, ratio(growth.leaders, 1000, 1_000_000), 3)
    for name in growth.BOUNDED:
        short, long = (growth.peak_memory(name, data.ensure(n)) for n in (SHORT_ROWS, LONG_ROWS))
        what = f"{name} on ten times the input: peak memory ({long:.0f} MiB)"
        yield at_most(what, long / short, 1.3)


def stall_targets() -> Iterator[Row]:
    for case in stalls.CASES:
        stall = min(stalls.measure(case) for _ in range(3))
        what = f"{case}: the host's longest stall (of {stall.step_ms:,.0f} ms)"
        yield at_most(what, stall.longest_ms, 75, " ms")
