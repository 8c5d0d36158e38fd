import sys

import pytest

import streamtable as st
from streamtable.adapters import websocket

# Before 3.14, only this import lets such a function be defined.
PREAMBLE = "from __future__ import annotations\n" * (sys.version_info < (3, 14))


def test_annotations_may_name_what_only_a_type_checker_imports():
    names = {}
    exec(PREAMBLE + "def function(row: Unimported) -> Unimported: ...", names)
    websocket.read("ws://127.0.0.1:1", subscribe=names["function"])
    st.udf(names["function"])(st.col("a"))
    with pytest.raises(st.PlanError, match="cannot be called with 2 arguments"):
        st.udf(names["function"])(st.col("a"), st.col("b"))
