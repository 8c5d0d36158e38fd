from ast import literal_eval

import pytest

import streamtable as st
from streamtable.adapters.cli import main
from tests.stores import command_cases, live_cases, source_cases
from tests.stores.archives import STORE


@pytest.mark.parametrize("name", source_cases.CASES)
def test_a_finite_source_goes_on_from_its_position(name, unpack):
    case, before = source_cases.CASES[name], unpack("sources", name)
    after = st.run_sync(case.run(checkpoint=STORE))
    assert before + after == st.run_sync(case.run())
    assert before, "this case needs no position"
    assert after, "this case was not stopped in its middle"


@pytest.mark.parametrize("version", [1])
@pytest.mark.parametrize("name", source_cases.WIDENED)
def test_a_parquet_glob_goes_on_with_the_columns_that_it_has_gained(name, unpack):
    case, before = source_cases.WIDENED[name], list(map(literal_eval, unpack("widened", name)))
    after = st.run_sync(case.table().collect(checkpoint=STORE))
    whole = st.run_sync(case.table())
    assert [{column: row[column] for column in before[0]} for row in whole] == [
        {column: row[column] for column in before[0]} for row in before + after
    ]
    assert after[-1] == whole[-1]


@pytest.mark.parametrize("version", [1])
def test_a_recording_that_went_by_the_clock_goes_on_so(unpack, capfd):
    unpack("commands", "recording")
    for _ in ("migrates", "opens format 2"):
        assert main(command_cases.CASES["recording"].arguments) == 0
        assert "already run to its end" in capfd.readouterr().err


@pytest.mark.parametrize("name", live_cases.CASES)
def test_a_live_source_goes_on_from_its_position(name, unpack):
    case, before = live_cases.CASES[name], unpack("live", name)
    after = st.run_sync(case.run(checkpoint=STORE))
    assert before + after == st.run_sync(case.run())
    assert before, "this case needs no position"


def test_a_followed_file_is_found_after_a_rotation(unpack):
    before = unpack("rotated", "log")
    after = st.run_sync(live_cases.ROTATED.run(checkpoint=STORE))
    assert before + after == st.run_sync(live_cases.CASES["followed-jsonl"].run())
    assert after != st.run_sync(live_cases.ROTATED.run()), "this case needs no position"


@pytest.mark.parametrize("version", [2])
@pytest.mark.parametrize("name", live_cases.KNOWN_FILES)
def test_followed_files_are_known_by_their_contents_in_another_folder(name, unpack):
    before = unpack("known-files", name)
    after = st.run_sync(live_cases.KNOWN_FILES[name].run(checkpoint=STORE))
    assert before + after == st.run_sync(live_cases.CASES["followed-jsonl"].run())


@pytest.mark.parametrize("name", ["csv", "utf-16-le", "windows-1252"])
def test_an_input_that_has_changed_since_is_refused(name, unpack, tmp_path):
    unpack("sources", name)
    path = tmp_path / "in.csv"
    path.write_bytes(path.read_bytes().replace(b"5", b"6", 1))
    with pytest.raises(st.Error, match="since the checkpoint"):
        st.run_sync(source_cases.CASES[name].run(checkpoint=STORE))
