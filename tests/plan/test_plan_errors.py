"""A wrong query is refused by the call that makes it wrong, in words that say how to mend it."""

from datetime import datetime
from decimal import Decimal

import pytest

import streamtable as st
from streamtable import col
from streamtable import functions as f

SCHEMA = {"symbol": str, "price": float, "fee": Decimal, "at": datetime, "tags": list}
untimed = st.from_rows([], SCHEMA)
table = untimed.event_time("at")
feed = st.inbox().table
symbol, price = col("symbol"), col("price")
NEAREST = "There is no column 'prcie'. Did you mean 'price'?"


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: table.select("prcie"), NEAREST),
        (lambda: table.where(col("prcie") > 0), NEAREST),
        (lambda: table.where(col("prcie").is_in([])), NEAREST),
        (lambda: table.with_columns(x=col("prcie").sum()), NEAREST),
        (lambda: table.drop("prcie"), NEAREST),
        (lambda: table.rename({"prcie": "p"}), NEAREST),
        (lambda: table.explode("prcie"), NEAREST),
        (lambda: table.sort("prcie"), NEAREST),
        (lambda: table.group_by("prcie"), NEAREST),
        (lambda: table.event_time("prcie"), NEAREST),
        (lambda: table.time_window("1s").select("prcie"), NEAREST),
        (lambda: table.interval_join(table, on="prcie"), NEAREST),
        (lambda: table.select("PRICE"), "Did you mean 'price'?"),
        (lambda: feed.select("a").select("b"), "The columns are 'a'"),
        (lambda: table.time_window(5), 'write "5s" or "5ms"'),
        (lambda: table.event_time("at", delay=0.5), 'delay needs a unit: write "0.5s"'),
        (lambda: table.event_time("at", unit="sec"), "one of 's', 'ms'"),
        (lambda: table.event_time("at", format="yyyy-MM-dd"), 'such as "%d/%m/%Y %H:%M"'),
        (lambda: table.event_time("at", format="%Y %Y"), "must be a strptime format"),
        (lambda: table.event_time("at", format="%Q"), "must be a strptime format"),
        (lambda: table.interval_join(table, on="symbol").between("2s", "1s"), "lower"),
        (lambda: table.count_window("5s"), "must be a whole number"),
        (lambda: table.select(symbol * 2), "convert it with .cast(float)"),
        (lambda: table.select(symbol + 1), "from str and int: convert one of them with .cast"),
        (lambda: table.select(price * col("fee")), "from float and Decimal"),
        (lambda: table.select(symbol.sum()), "sum needs a number, but symbol is str"),
        (lambda: table.select(symbol["a"]), "use parse_json first"),
        (lambda: table.select(f.least(symbol, 1)), "from str and int"),
        (lambda: table.select(f.date_part(symbol, "day")), ".cast(datetime)"),
        (lambda: table.where(price == "1"), "from float and str"),
        (lambda: table.where(price.is_in(["1"])), "from float and str"),
        (lambda: table.where(col("at") > "yesterday"), "from datetime and str"),
        (lambda: table.where(price), "where needs a condition"),
        (lambda: table.where(price.sum() > 1), "Compute it in a select first"),
        (lambda: table.where(lambda row: True), "needs @st.udf"),
        (lambda: table.explode("symbol"), "explode needs a list"),
        (lambda: table.group_by("tags"), "a plain value as its key"),
        (lambda: table.select(price.sum().max()), "cannot be used here"),
        (lambda: table.select("symbol", price.sum()), "neither a key nor aggregated"),
        (lambda: feed.count_window(2).select("a", st.count()), "neither a key nor aggregated"),
        (lambda: table.count_window(2).select(price.shift()), "with_columns"),
        (lambda: table.select("price", price * 2), "Two columns would be named 'price'"),
        (lambda: table.rename({"fee": "price"}), "two columns the name 'price'"),
        (lambda: table.select(), "at least one column"),
        (lambda: table.select(1), "one=st.lit(1)"),
        (lambda: table.select(st.when(price > 0)), "Follow it with .then"),
        (lambda: table.select(st.window_start()), "only after time_window"),
        (lambda: table.drop(*SCHEMA), "would leave no columns"),
        (lambda: table.union(table.drop("fee")), "only some have fee"),
        (lambda: table.select(x="price").union(table.select(x="symbol")), "float and str"),
        (lambda: table.union(feed), "cannot mix event time with arrival time"),
        (lambda: feed.join(feed, on="a"), "select"),
        (lambda: feed.sort("a"), "limit(n)"),
        (lambda: untimed.select(st.row_time()), "call event_time first"),
        (lambda: untimed.time_window("1s"), '.event_time("ts")'),
        (lambda: price > 0 and price < 9, "Write & for `and`"),
        (lambda: 0 < price < 9, "Write & for `and`"),
        (lambda: "a" in symbol, ".is_in("),
        (lambda: symbol.is_in("abc"), "is_in(['abc'])"),
        (lambda: price.cast("int"), "one of the types int"),
        (lambda: price.quantile(95), "such as 0.95"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_query_is_refused_at_once_with_the_fix(build, message):
    with pytest.raises(st.PlanError) as caught:
        build()
    assert message in str(caught.value)
