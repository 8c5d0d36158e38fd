import os
from pathlib import Path

import pytest

import streamtable as st
from tests.stores import finished_cases, sink_cases
from tests.stores.archives import STORE


@pytest.mark.parametrize("name", sink_cases.CASES)
def test_a_half_written_output_becomes_the_unbroken_one(name, unpack):
    case = sink_cases.CASES[name]
    unpack("sinks", name)
    st.run_sync(case.rest(checkpoint=STORE))
    continued = case.output()
    assert set(os.listdir()) == {case.name, STORE}
    st.run_sync(case.unbroken())
    assert continued == case.output()
    st.run_sync(case.rest())
    assert continued != case.output(), "this case needs no position"


@pytest.mark.parametrize("name", finished_cases.CASES)
def test_a_finished_job_adds_nothing_and_keeps_its_output(name, unpack):
    case, before = finished_cases.CASES[name], unpack("finished", name)
    written = Path(case.output).read_bytes()
    assert st.run_sync(case.run(checkpoint=STORE)) == []
    assert Path(case.output).read_bytes() == written
    assert st.run_sync(case.run()) == before
