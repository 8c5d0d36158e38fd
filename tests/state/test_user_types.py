import enum
import typing
from collections import namedtuple
from dataclasses import dataclass, field, make_dataclass
from datetime import datetime
from typing import Annotated, ClassVar, Generic, Literal, NamedTuple, NewType, TypedDict, TypeVar

import msgspec
import pydantic
import pytest

from streamtable.state.codec import Codec, UnreadableError, UnstorableError
from streamtable.state.hints import classes_in
from streamtable.state.user_types import is_storable_class, kinds_for
from streamtable.types.errors import PlanError
from streamtable.types.schema import Field, infer_schema, parse_schema

T = TypeVar("T")
Side = enum.Enum("Side", "BUY SELL")
Level = enum.IntEnum("Level", "LOW HIGH")
Venue = enum.StrEnum("Venue", "NYSE LSE")
Access = enum.Flag("Access", "READ WRITE RUN")
Bits = enum.IntFlag("Bits", "A B")
Pair = namedtuple("Pair", "left right")


class Point(NamedTuple):
    x: int
    side: Side = Side.BUY


@dataclass(frozen=True, slots=True)
class Tick:
    price: float
    venue: Venue


@dataclass
class Box(Generic[T]):
    item: T


class Quote(msgspec.Struct, frozen=True, cache_hash=True):
    level: Level


class Account(pydantic.BaseModel, extra="allow", frozen=True):
    name: str = pydantic.Field(alias="n")
    limit: int = 5
    _seen: list[Side] = pydantic.PrivateAttr(default_factory=list)


Numbers = pydantic.RootModel[list[int]]
ALL = [Side, Level, Venue, Access, Bits, Pair, Point, Tick, Box, Quote, Account, Numbers]


def again(value, before=ALL, after=None):
    stored = Codec(kinds_for(before)).dumps(value)
    return Codec(kinds_for(before if after is None else after)).loads(stored)


@pytest.mark.parametrize(
    "value",
    [
        *(Side.SELL, Level.HIGH, Venue.LSE, Access.READ | Access.RUN, Access(0), Bits(9), ~Bits.A),
        *(Pair(1, [2]), Point(1, Side.SELL), Tick(1.5, Venue.LSE), Box[int](1), Box(Box(None))),
        *(Quote(Level.LOW), Account(n="a", note=[1]), Numbers([1])),
    ],
    ids=lambda value: type(value).__name__,
)
def test_instances_come_back_equal_and_of_their_class(value):
    for back in [again(value), *again([value] * 2000)]:
        assert (type(back), back, repr(back)) == (type(value), value, repr(value))


def test_frozen_instances_come_back_as_keys():
    keyed = {Tick(1.0, Venue.LSE): 1, Quote(Level.LOW): 2, Point(1): 3, Side.BUY: 4}
    assert again(keyed) == keyed


@pytest.mark.parametrize("value", [Box([]), Account(n="a"), Quote(Level.LOW)])
def test_an_instance_that_is_held_twice_comes_back_as_one(value):
    by_id, queue = again(({"A": value}, [Side.BUY, Side.BUY, value]))
    assert by_id["A"] is queue[2]


def test_an_instance_that_holds_itself_is_refused():
    box = Box(None)
    box.item = box
    with pytest.raises(UnstorableError, match="contains itself"):
        again(box)


def test_a_subclass_that_was_not_given_is_refused():
    with pytest.raises(UnstorableError, match="the Crate"):
        again(type("Crate", (Box,), {})(1))


def test_the_format_is_as_described():
    stored = [
        {"Side@": [["SELL"]]},
        {"Bits@": [["A", 8]]},
        {"Box@": [[["item"], ["label"], 1, "new"]]},
    ]
    side, bits, box = value = Codec(kinds_for(ALL)).loads(msgspec.msgpack.encode(stored))
    assert (side, bits, vars(box)) == (Side.SELL, Bits(9), {"item": 1, "label": "new"})
    assert msgspec.msgpack.decode(Codec(kinds_for(ALL)).dumps(value)) == stored


def test_members_go_by_name():
    side, access = enum.Enum("Side", "SELL BUY"), enum.Flag("Access", "RUN WRITE READ")
    back = again([Side.BUY, Access.READ | Access.WRITE], after=[side, access])
    assert back == [side.BUY, access.READ | access.WRITE]


def test_a_name_for_several_bits_may_change_its_meaning():
    old = enum.Flag("Access", {"ALL": 3, "READ": 1, "WRITE": 2})
    new = enum.Flag("Access", {"ALL": 7, "READ": 1, "WRITE": 2, "RUN": 4})
    assert again(old.ALL, [old], [new]) == new.READ | new.WRITE


def test_a_member_that_is_gone_is_unreadable_unless_it_is_an_alias():
    with pytest.raises(UnreadableError, match=r"Side\.SELL, a member that this enum no longer"):
        again(Side.SELL, after=[enum.Enum("Side", "BUY ASK")])
    renamed = enum.Enum("Side", {"ASK": 1, "SELL": 1})
    assert again(Side.SELL, after=[renamed]) is renamed.ASK


@pytest.mark.parametrize("base", [object, msgspec.Struct])
def test_post_init_does_not_run_again(base):
    class Price(base, **({} if base is object else {"dict": True})):
        amount: int

        def __post_init__(self):
            self.given, self.amount = self.amount, self.amount * 100

    cls = dataclass(Price) if base is object else Price
    back = again(cls(2), [cls])
    assert (back.amount, back.given) == (200, 2)


@pytest.mark.parametrize("option", ["frozen", "gc", "kw_only", "weakref", "tag"])
def test_a_struct_of_any_sort_is_not_checked_again(option):
    checked = []

    class Price(msgspec.Struct, **{option: option != "gc"}):
        amount: int

        def __post_init__(self):
            checked.append(self.amount)

    price = Price(amount=2)
    back = again(price, [Price])
    assert (type(back), back, checked) == (Price, price, [2])


def test_a_field_that_was_never_set_stays_unset():
    cls = make_dataclass("Lazy", ["a", ("b", int, field(init=False))], slots=True)
    back = again(cls(1), [cls])
    assert (back.a, hasattr(back, "b")) == (1, False)


def test_a_model_keeps_its_extras_private_attributes_and_given_fields():
    account = Account(n="a", note=1)
    account._seen.append(Side.BUY)
    back = again(account)
    assert back._seen == [Side.BUY]
    assert back.model_dump(exclude_unset=True) == {"name": "a", "note": 1}


def test_a_model_is_not_validated_again():
    cents = Annotated[int, pydantic.AfterValidator(lambda amount: amount * 100)]
    cls = pydantic.create_model("Price", amount=(cents, ...))
    assert again(cls(amount=2), [cls]).amount == 200


def test_a_model_may_gain_a_private_attribute_and_make_a_field_of_an_extra():
    class Account(pydantic.BaseModel):
        name: str
        note: int
        _visits: int = 7

    back = again(ALL[-2](n="a", note=1), after=[Account])
    assert (back.model_dump(), back._visits) == ({"name": "a", "note": 1}, 7)


def as_dataclass(required, optional):
    defaults = [(name, list, field(default_factory=list)) for name in optional]
    return make_dataclass("Order", [*required, *defaults])


def as_pydantic_dataclass(required, optional):
    defaults = {name: pydantic.Field(default_factory=list) for name in optional}
    hints = dict.fromkeys([*required, *optional], typing.Any)
    return pydantic.dataclasses.dataclass(type("Order", (), {"__annotations__": hints, **defaults}))


def as_named_tuple(required, optional):
    return namedtuple("Order", [*required, *optional], defaults=[[] for _ in optional])


def as_struct(required, optional):
    return msgspec.defstruct("Order", [*required, *((name, list, []) for name in optional)])


def as_model(required, optional):
    fields = dict.fromkeys(required, (int, ...)) | {name: (list, []) for name in optional}
    return pydantic.create_model("Order", **fields)


SORTS = [as_dataclass, as_pydantic_dataclass, as_named_tuple, as_struct, as_model]


@pytest.mark.parametrize("was", SORTS)
@pytest.mark.parametrize("now", SORTS)
def test_fields_may_be_reordered_lost_or_gained_with_a_default(was, now):
    old, new = was("abc", ""), now("ca", "d")
    first, second = again([old(a=1, b=2, c=3), old(a=4, b=5, c=6)], [old], [new])
    assert (first, second) == (new(c=3, a=1), new(c=6, a=4))
    assert first.d is not second.d
    assert not hasattr(first, "b")


@pytest.mark.parametrize("sort", SORTS)
def test_a_new_field_without_a_default_is_unreadable(sort):
    old, new = sort("a", ""), sort("ab", "")
    with pytest.raises(UnreadableError, match="Order from before it had the field 'b'"):
        again(old(a=1), [old], [new])


def test_an_enum_and_a_record_are_not_taken_for_one_another():
    record, members = as_dataclass("", "a"), enum.Enum("Order", "a")
    with pytest.raises(UnreadableError, match="when it was an enum"):
        again(members.a, [members], [record])
    with pytest.raises(UnreadableError, match="when it was not an enum"):
        again(record(), [record], [members])


def order_in(module):
    cls = as_dataclass("a", "")
    cls.__module__ = module
    return cls


def test_a_class_that_was_not_given_is_unreadable():
    cls = order_in("shop")
    with pytest.raises(UnreadableError) as raised:
        again(cls(1), [cls], [])
    assert str(raised.value) == (
        "instances of Order, a class that this job does not know. Pass types=[Order]"
    )


def test_a_class_may_move_to_another_module():
    old, new = order_in("__main__"), order_in("shop")
    assert again(old(1), [old, old], [new]) == new(1)


def test_classes_of_one_name_are_told_apart():
    shop, bank = order_in("shop"), order_in("bank")
    assert again([shop(1), bank(2)], [shop, bank], [bank, shop]) == [shop(1), bank(2)]
    assert again(shop(1), [shop, bank], [shop]) == shop(1)


def test_a_stored_name_never_goes_to_another_class_of_that_name():
    shop, bank = order_in("shop"), order_in("bank")
    with pytest.raises(UnreadableError, match=r"of shop\.Order, .* knows only bank\.Order"):
        again(shop(1), [shop, bank], [bank])
    with pytest.raises(UnreadableError, match=r"could be bank\.Order or shop\.Order"):
        again(shop(1), [shop], [shop, bank])


def test_classes_that_cannot_be_told_apart_are_refused_when_met():
    twins = [order_in("shop"), order_in("shop")]
    assert again(1, twins) == 1
    with pytest.raises(UnstorableError, match="the full name of two classes"):
        again(twins[0](1), twins)


@pytest.mark.parametrize(
    "other",
    [
        *(int, tuple, object, Box(1), Side.BUY, Box[int], "Box", None),
        TypedDict("Row", {"a": int}),
        make_dataclass("Stack", ["name"], bases=(list,)),
    ],
)
def test_nothing_else_is_a_storable_class(other):
    assert not is_storable_class(other)
    with pytest.raises(PlanError, match="is not an enum"):
        kinds_for([other])


class Fill(TypedDict):
    tick: "typing.NotRequired[Tick]"


@dataclass
class Tree:
    class Colour(enum.Enum):
        RED = 1

    children: list["Tree"]
    lost: "nowhere.Thing[1]"  # noqa: F821
    partly: "Level | Missing"  # noqa: F821
    colour: "Colour"
    shared: ClassVar[Side]


Nested = list["Nested | Side"]


class Holder:
    nested: Nested


@pytest.mark.parametrize(
    ("hint", "classes"),
    [
        (int | datetime | None, []),
        (dict[Side, list[tuple[Level, ...]]] | None, [Side, Level]),
        (Literal[Side.BUY, "Level", 1], [Side]),
        (Annotated[Level, Side], [Level]),
        (NewType("Where", Venue), [Venue]),
        (Box[Side], [Box, Side]),
        (Point, [Point, Side]),
        (Quote, [Quote, Level]),
        (Account, [Account, Side]),
        (Fill, [Tick, Venue]),
        ({"a": {"b": Side}, "c": Level, "d": Side}, [Side, Level]),
        (Tree, [Tree, Level, Tree.Colour]),
        (Holder, [Side]),
    ],
)
def test_classes_are_found_wherever_a_hint_mentions_them(hint, classes):
    assert classes_in([hint, hint]) == classes


def test_a_field_remembers_the_hint_and_the_class_that_it_came_from():
    assert parse_schema(Tick)["venue"].declared == (Venue, Tick)
    assert classes_in(parse_schema({"at": list[Point]})["at"].declared) == [Point, Side]


def test_an_inferred_field_remembers_its_unusual_classes():
    schema = infer_schema([{"a": Side.BUY, "b": 1}, {"a": Level.LOW, "b": None}, {"a": "x"}])
    assert [each.declared for each in schema.values()] == [(Level, Side), ()]


def test_what_was_declared_makes_no_field_differ():
    plain, declared = Field(int), Field(int, declared=({"a": Side},))
    assert (plain, hash(plain), repr(plain)) == (declared, hash(declared), repr(declared))
