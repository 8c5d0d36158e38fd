"""Makes the people, auctions and bids of an auction site, the same for the same seed."""

import random
from datetime import UTC, datetime, timedelta

START = datetime(2024, 3, 1, 23, 58, tzinfo=UTC)  # so that the events cross a midnight
SPAN = timedelta(minutes=10)
MOST_DISORDER = timedelta(seconds=2)
LONGEST_AUCTION = timedelta(seconds=30)
SIDE_INPUT_KEYS = 100

_NAMES = ["Ada", "Bo", "Cleo", "Dev", "Emil", "Fatou", "Gus", "Hana"]
_STATES = ["AZ", "CA", "ID", "OR", "WA", "WY"]
_CHANNELS = ["Apple", "Google", "Facebook", "Baidu", "channel-17", "channel-42"]
_WORDS = ["cactus", "clock", "lamp", "piano", "quilt", "bicycle"]


def generate(events: int, seed: int = 1) -> dict[str, list[dict]]:
    """Return each table's rows. Of 50 events, 1 is a person, 3 are auctions and 46 are bids."""
    rng = random.Random(seed)
    people, auctions, bids = [], [], []

    def recent(rows: list[dict]) -> int:
        """Pick an id, favouring the newest: a few sellers, bidders and auctions are hot."""
        return max(0, len(rows) - 1 - int(rng.expovariate(1 / rng.choice((2, 40)))))

    for number in range(events):
        moment = START + SPAN * number / events - MOST_DISORDER * rng.random()
        time = moment.replace(microsecond=moment.microsecond // 1000 * 1000)
        if number % 50 == 0:
            people.append(
                {
                    "id": len(people),
                    "name": rng.choice(_NAMES),
                    "state": rng.choice(_STATES),
                    "ts": time,
                }
            )
        elif number % 50 < 4:
            auctions.append(_auction(rng, len(auctions), recent(people), time))
        else:
            bids.append(_bid(rng, recent(auctions), recent(people), time))
    side_input = [{"key": key, "value": f"value-{key}"} for key in range(0, SIDE_INPUT_KEYS, 2)]
    return {"person": people, "auction": auctions, "bid": bids, "side_input": side_input}


def _auction(rng: random.Random, number: int, seller: int, time: datetime) -> dict:
    return {
        "id": number,
        "item": rng.choice(_WORDS),
        "seller": seller,
        "category": rng.randrange(10, 15),
        "ts": time,
        "expires": time + LONGEST_AUCTION * rng.random(),
    }


def _bid(rng: random.Random, auction: int, bidder: int, time: datetime) -> dict:
    channel_id = f"&channel_id={rng.randrange(1000)}" if rng.random() < 0.5 else ""
    return {
        "auction": auction,
        "bidder": bidder,
        "price": round(10 ** rng.uniform(2, 8)),
        "channel": rng.choice(_CHANNELS),
        "url": f"https://example.com/{'/'.join(rng.choices(_WORDS, k=3))}/item?q=1{channel_id}",
        "ts": time,
        "extra": " ".join(rng.choices(_WORDS, k=2)),
    }
