"""The queries, each with a batch query that gives the same answer in DuckDB."""

from dataclasses import dataclass

from benchmarks.nexmark.generator import SIDE_INPUT_KEYS


@dataclass(frozen=True)
class Query:
    """A Nexmark query.

    Attributes:
        batch: DuckDB's spelling, where it is not the same.
        running_keys: For a running GROUP BY, how many of the first columns are its keys. The last
            row of each group is the batch answer.
        updating: It is an updating table, also where a stream could wait for the last event.
    """

    title: str
    stream: str
    batch: str | None = None
    running_keys: int = 0
    updating: bool = False


_TEN_SECONDS = "time_bucket(INTERVAL 10 SECOND, ts)"
_PRICE_RANKS = ("price < 10000", "price >= 10000 AND price < 1000000", "price >= 1000000")
_DAY = "FORMAT_TIME(ts, '%Y-%m-%d')"


def _by_price(*aggregates: str) -> str:
    """List each aggregate over all bids, and over the cheap, the middling and the dear ones."""
    filters = ["", *(f" FILTER (WHERE {rank})" for rank in _PRICE_RANKS)]
    calls = [aggregate + where for aggregate in aggregates for where in filters]
    return ", ".join(f"{call} AS n{number}" for number, call in enumerate(calls))


def _with_strftime(title: str, stream: str, running_keys: int = 0) -> Query:
    return Query(title, stream, stream.replace("FORMAT_TIME", "strftime"), running_keys)


_BID_COUNTS = _by_price("COUNT(*)", "COUNT(DISTINCT bidder)", "COUNT(DISTINCT auction)")
_CALCULATION = """
    SELECT auction, bidder, 0.908 * price AS price,
        CASE WHEN HOUR(ts) BETWEEN 8 AND 18 THEN 'day'
             WHEN HOUR(ts) <= 6 OR HOUR(ts) >= 20 THEN 'night'
             ELSE 'other' END AS time_of_day,
        ts, extra, {letters} AS letters
    FROM bid WHERE 0.908 * price > 1000000 AND 0.908 * price < 50000000"""
_CHANNEL_ID = """
    SELECT auction, bidder, price, channel,
        CASE LOWER(channel)
            WHEN 'apple' THEN '0' WHEN 'google' THEN '1'
            WHEN 'facebook' THEN '2' WHEN 'baidu' THEN '3'
            ELSE REGEXP_EXTRACT(url, '&channel_id=([^&]*)', 1) END AS channel_id
    FROM bid
    WHERE url LIKE '%&channel_id=%' OR LOWER(channel) IN ('apple', 'google', 'facebook', 'baidu')"""
_VALID_BIDS = "auction a JOIN bid b ON a.id = b.auction AND b.ts BETWEEN a.ts AND a.expires"
_LAST_BID = """
    SELECT auction, bidder, price, channel, url, ts, extra FROM {bids}
    QUALIFY ROW_NUMBER() OVER (PARTITION BY bidder, auction ORDER BY ts DESC{ties}) = 1"""
_TOP_BIDS = """
    SELECT auction, bidder, price, channel, url, ts, extra,
        ROW_NUMBER() OVER (PARTITION BY auction ORDER BY price DESC{ties}) AS place
    FROM {bids} QUALIFY place <= 10"""
# A stream breaks ties by arrival, which DuckDB has to be told.
_NUMBERED_BIDS = "(SELECT *, ROW_NUMBER() OVER () AS arrival FROM bid)"

QUERIES = {
    "q0": Query("Pass through", "SELECT auction, bidder, price, ts, extra FROM bid"),
    "q1": Query(
        "Currency conversion", "SELECT auction, bidder, 0.908 * price AS price, ts, extra FROM bid"
    ),
    "q2": Query("Selection", "SELECT auction, price FROM bid WHERE MOD(auction, 123) = 0"),
    "q3": Query(
        "Local item suggestion",
        """
        SELECT p.name, p.state, a.id FROM auction a JOIN person p ON a.seller = p.id
        WHERE a.category = 10 AND p.state IN ('OR', 'ID', 'CA')""",
        updating=True,
    ),
    "q4": Query(
        "Average price for a category",
        f"""
        SELECT category, AVG(final) FROM (
            SELECT a.id, a.category, MAX(b.price) AS final FROM {_VALID_BIDS}
            GROUP BY a.id, a.category
        ) GROUP BY category""",
        updating=True,
    ),
    "q5": Query(
        "Hot items",
        """
        WITH counts AS (
            SELECT auction, window_start, window_end, COUNT(*) AS bids
            FROM TABLE(HOP(TABLE bid, DESCRIPTOR(ts), INTERVAL '2' SECOND, INTERVAL '10' SECOND))
            GROUP BY auction, window_start, window_end
        ), peaks AS (
            SELECT window_start, window_end, MAX(bids) AS most
            FROM counts GROUP BY window_start, window_end
        )
        SELECT c.window_start, auction, bids FROM counts c JOIN peaks p
        ON c.window_start = p.window_start AND c.window_end = p.window_end AND bids = most""",
        """
        SELECT time_bucket(INTERVAL 2 SECOND, ts) - to_seconds(back) AS start, auction, COUNT(*)
        FROM bid, range(0, 10, 2) AS steps(back) GROUP BY start, auction
        QUALIFY RANK() OVER (PARTITION BY start ORDER BY COUNT(*) DESC) = 1""",
    ),
    "q6": Query(
        "Average selling price by seller",
        f"""
        SELECT seller, AVG(final) FROM (
            SELECT a.seller, MAX(b.price) AS final FROM {_VALID_BIDS}
            GROUP BY a.id, a.seller, a.expires
            QUALIFY ROW_NUMBER() OVER (PARTITION BY a.seller ORDER BY a.expires DESC, a.id) <= 10
        ) GROUP BY seller""",
        updating=True,
    ),
    "q7": Query(
        "Highest bid",
        """
        SELECT b.auction, b.price, b.bidder, b.ts, b.extra
        FROM bid b JOIN (
            SELECT window_start, window_end, MAX(price) AS highest
            FROM TABLE(TUMBLE(TABLE bid, DESCRIPTOR(ts), INTERVAL '10' SECOND))
            GROUP BY window_start, window_end
        ) w ON b.price = w.highest AND b.ts >= w.window_start AND b.ts < w.window_end""",
        f"""
        SELECT auction, price, bidder, ts, extra FROM bid
        QUALIFY price = MAX(price) OVER (PARTITION BY {_TEN_SECONDS})""",
    ),
    "q8": Query(
        "Monitor new users",
        """
        SELECT p.id, p.name, p.window_start FROM (
            SELECT id, name, window_start, window_end
            FROM TABLE(TUMBLE(TABLE person, DESCRIPTOR(ts), INTERVAL '10' SECOND))
            GROUP BY id, name, window_start, window_end
        ) p JOIN (
            SELECT seller, window_start, window_end
            FROM TABLE(TUMBLE(TABLE auction, DESCRIPTOR(ts), INTERVAL '10' SECOND))
            GROUP BY seller, window_start, window_end
        ) a ON p.id = a.seller AND p.window_start = a.window_start
            AND p.window_end = a.window_end""",
        f"""
        SELECT id, name, {_TEN_SECONDS} AS start FROM person
        WHERE (id, start) IN (SELECT seller, {_TEN_SECONDS} FROM auction)""",
    ),
    "q9": Query(
        "Winning bids",
        f"""
        SELECT a.id, a.item, a.seller, a.category, a.expires, b.bidder, b.price, b.ts
        FROM {_VALID_BIDS}
        QUALIFY ROW_NUMBER() OVER (PARTITION BY a.id ORDER BY b.price DESC, b.ts, b.bidder) = 1""",
        updating=True,
    ),
    "q10": _with_strftime(
        "Log with partition columns",
        f"""
        SELECT auction, bidder, price, ts, extra, {_DAY} AS dt, FORMAT_TIME(ts, '%H:%M') AS hm
        FROM bid""",
    ),
    "q11": Query(
        "User sessions",
        """
        SELECT bidder, COUNT(*) AS bids, window_start, window_end
        FROM TABLE(SESSION(TABLE bid PARTITION BY bidder, DESCRIPTOR(ts), INTERVAL '10' SECOND))
        GROUP BY bidder, window_start, window_end""",
        """
        WITH gaps AS (
            SELECT bidder, ts,
                ts - LAG(ts) OVER (PARTITION BY bidder ORDER BY ts) > INTERVAL 10 SECOND AS opens
            FROM bid
        ), numbered AS (
            SELECT *, COUNT(*) FILTER (opens) OVER (PARTITION BY bidder ORDER BY ts) AS visit
            FROM gaps
        )
        SELECT bidder, COUNT(*), MIN(ts), MAX(ts) + INTERVAL 10 SECOND
        FROM numbered GROUP BY bidder, visit""",
    ),
    "q12": Query(
        "Processing time windows",
        """
        SELECT bidder, COUNT(*) AS bids, window_start, window_end
        FROM TABLE(TUMBLE(TABLE live_bid, DESCRIPTOR(arrived), INTERVAL '10' SECOND))
        GROUP BY bidder, window_start, window_end""",
        """
        SELECT bidder, COUNT(*), time_bucket(INTERVAL 10 SECOND, arrived) AS start,
            start + INTERVAL 10 SECOND
        FROM live_bid GROUP BY bidder, start""",
    ),
    "q13": Query(
        "Side input join",
        f"""
        SELECT auction, bidder, price, ts, s.value
        FROM bid JOIN side_input FOR SYSTEM_TIME AS OF PROCTIME() AS s
        ON MOD(auction, {SIDE_INPUT_KEYS}) = s.key""",
        f"""
        SELECT auction, bidder, price, ts, s.value
        FROM bid JOIN side_input s ON auction % {SIDE_INPUT_KEYS} = s.key""",
    ),
    "q14": Query(
        "Calculation",
        _CALCULATION.format(letters="count_letter(extra, 'c')"),
        _CALCULATION.format(letters="length(extra) - length(replace(extra, 'c', ''))"),
    ),
    "q15": _with_strftime(
        "Bidding statistics", f"SELECT {_DAY} AS dt, {_BID_COUNTS} FROM bid GROUP BY dt", 1
    ),
    "q16": _with_strftime(
        "Channel statistics",
        f"""
        SELECT channel, {_DAY} AS dt, MAX(FORMAT_TIME(ts, '%H:%M')) AS latest, {_BID_COUNTS}
        FROM bid GROUP BY channel, dt""",
        2,
    ),
    "q17": _with_strftime(
        "Auction statistics",
        f"""
        SELECT auction, {_DAY} AS dt, {_by_price("COUNT(*)")},
            MIN(price), MAX(price), AVG(price), SUM(price)
        FROM bid GROUP BY auction, dt""",
        2,
    ),
    "q18": Query(
        "Find last bid",
        _LAST_BID.format(bids="bid", ties=""),
        _LAST_BID.format(bids=_NUMBERED_BIDS, ties=", arrival DESC"),
        updating=True,
    ),
    "q19": Query(
        "Auction top 10 prices",
        _TOP_BIDS.format(bids="bid", ties=""),
        _TOP_BIDS.format(bids=_NUMBERED_BIDS, ties=", arrival"),
        updating=True,
    ),
    "q20": Query(
        "Expand bid with auction",
        """
        SELECT auction, bidder, price, channel, url, b.ts, extra, item, seller, category, expires
        FROM bid b JOIN auction a ON b.auction = a.id WHERE a.category = 10""",
        updating=True,
    ),
    "q21": Query("Add channel id", _CHANNEL_ID),
    "q22": Query(
        "URL directories",
        """
        SELECT auction, bidder, price, channel, SPLIT_INDEX(url, '/', 3) AS dir1,
            SPLIT_INDEX(url, '/', 4) AS dir2, SPLIT_INDEX(url, '/', 5) AS dir3
        FROM bid""",
        """
        SELECT auction, bidder, price, channel,
            split_part(url, '/', 4), split_part(url, '/', 5), split_part(url, '/', 6)
        FROM bid""",
    ),
}
