"""Three updating queries as hand-written loops, whose results are current after every chunk."""

from heapq import nlargest
from operator import itemgetter

from benchmarks.common import EXPOSURE_ORDERS, STATUS_ORDERS, Job, Result, main
from benchmarks.records import Trade, chunks


def board(job: Job) -> Result:
    """The ten symbols with the most volume so far."""
    volumes: dict[str, int] = {}
    leaders = []
    for chunk in chunks(job.trades, Trade):
        for trade in chunk:
            volumes[trade.symbol] = volumes.get(trade.symbol, 0) + trade.qty
        leaders = nlargest(10, volumes.items(), key=itemgetter(1))
    return Result(len(leaders), sum(volume for _, volume in leaders))


def status(job: Job) -> Result:
    """Each trade replaces an order: the orders' count and quantity in each of eleven states."""
    orders: dict[int, int] = {}
    states = [[0, 0] for _ in range(11)]
    for chunk in chunks(job.trades, Trade):
        for trade in chunk:
            key, qty = (trade.ts * 101 + trade.qty) % STATUS_ORDERS, trade.qty
            if (old := orders.get(key)) is not None:
                state = states[old // 10]
                state[0] -= 1
                state[1] -= old
            orders[key] = qty
            state = states[qty // 10]
            state[0] += 1
            state[1] += qty
    return Result(sum(1 for count, _ in states if count), sum(total for _, total in states))


def exposure(job: Job) -> Result:
    """Such orders, joined to each symbol's volume so far: the sum of quantity times volume."""
    orders: dict[int, tuple[str, int]] = {}
    held: dict[str, int] = {}
    volumes: dict[str, int] = {}
    total = 0
    for chunk in chunks(job.trades, Trade):
        for trade in chunk:
            key, symbol, qty = trade.ts % EXPOSURE_ORDERS, trade.symbol, trade.qty
            if (old := orders.get(key)) is not None:
                held[old[0]] -= old[1]
                total -= old[1] * volumes[old[0]]
            orders[key] = symbol, qty
            volumes[symbol] = volume = volumes.get(symbol, 0) + qty
            before = held.get(symbol, 0)
            held[symbol] = before + qty
            total += before * qty + qty * volume
    return Result(1, total)


LOOPS = {"board": board, "status": status, "exposure": exposure}


def run(job: Job) -> Result:
    return LOOPS[job.workload](job)


if __name__ == "__main__":
    main(run)
