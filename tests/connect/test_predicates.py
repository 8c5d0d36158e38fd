import pytest

import streamtable as st
from streamtable import col
from streamtable.connect import Predicate, parse_schema


@pytest.mark.parametrize(
    ("message", "holds"),
    [
        ('{"code": "500", "price": "none"}', True),
        ('[{"code": 1}, {"code": 501}]', True),
        ("{}", False),
    ],
)
def test_only_the_fields_that_it_names_must_fit_the_schema(message, holds):
    failed = Predicate(col("code") >= 500, "fail_on", parse_schema({"code": int, "price": float}))
    assert failed.holds_for_any(failed.decoder.json(message)) is holds


def test_a_complaint_names_the_argument():
    with pytest.raises(st.PlanError, match="accepted takes an expression"):
        Predicate("ok", "accepted")
