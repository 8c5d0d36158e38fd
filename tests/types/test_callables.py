import sys
import types

import pytest

import streamtable as st
from streamtable.adapters import websocket
from streamtable.state.hints import classes_in

# Before 3.14, only this import lets such a function be defined.
PREAMBLE = "from __future__ import annotations\n" * (sys.version_info < (3, 14))


def test_annotations_may_name_what_only_a_type_checker_imports():
    names = {}
    exec(PREAMBLE + "def function(row: Unimported) -> Unimported: ...", names)
    websocket.read("ws://127.0.0.1:1", subscribe=names["function"])
    st.udf(names["function"])(st.col("a"))
    with pytest.raises(st.PlanError, match="cannot be called with 2 arguments"):
        st.udf(names["function"])(st.col("a"), st.col("b"))


IMPORTS = """
import dataclasses, enum, typing, msgspec, pydantic
class Side(enum.Enum):
    BUY = 1
"""
ROW_CLASSES = pytest.mark.parametrize(
    "header",
    [
        "@dataclasses.dataclass\nclass Row:",
        "class Row(typing.NamedTuple):",
        "class Row(typing.TypedDict):",
        "class Row(msgspec.Struct):",
        "class Row(pydantic.BaseModel):",
    ],
)


@pytest.fixture
def define(monkeypatch):
    def run_as_module(source):
        monkeypatch.setitem(sys.modules, "deferred", module := types.ModuleType("deferred"))
        exec(PREAMBLE + IMPORTS + source, vars(module))
        return module

    return run_as_module


@ROW_CLASSES
async def test_a_schema_may_name_a_class_that_is_defined_after_it(header, define):
    later = "class Later(pydantic.BaseModel):\n n: int"
    module = define(f"{header}\n a: float\n b: Later\n{later}")
    getattr(module.Row, "model_rebuild", lambda: None)()
    table = st.from_rows([{"a": 1, "b": {"n": 2, "other": 3}}], schema=module.Row)
    assert repr(await table) == "[{'a': 1.0, 'b': {'n': 2}}]"


@ROW_CLASSES
def test_a_schema_with_a_type_that_was_never_imported_is_refused_by_its_name(header, define):
    with pytest.raises(st.PlanError, match="Unimported"):
        st.inbox(define(f"{header}\n a: Unimported").Row)


def test_only_the_fields_of_a_schema_need_types_that_were_imported(define):
    source = "@dataclasses.dataclass\nclass Row:\n a: int\n def __init__(self, a: Unimported): ..."
    assert st.inbox(define(source).Row).table.columns == ["a"]


@ROW_CLASSES
def test_an_unimported_type_does_not_hide_the_classes_that_a_checkpoint_needs(header, define):
    module = define(f"{header}\n a: Unimported\n b: list[Side | Unimported]")
    assert module.Side in classes_in([module.Row])
