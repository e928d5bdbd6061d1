import collections
import dataclasses
import datetime as dt
import enum
import ipaddress
import sys
import threading
import types
import typing
import uuid
import warnings
from decimal import Decimal
from fractions import Fraction
from pathlib import Path, PureWindowsPath
from zoneinfo import ZoneInfo

import attrs
import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from run.round_trip import record_result, served

import replaykit


class Colour(enum.Enum):
    RED = "red"
    MIXED = (1, 2)


class Access(enum.IntFlag):
    READ = 1
    WRITE = 2


class Sku(str):
    pass


class Point(typing.NamedTuple):
    x: object
    y: object = 0


@dataclasses.dataclass(frozen=True, slots=True)
class Line:
    item: object


@attrs.frozen
class Parcel:
    _content: object


class Order(pydantic.BaseModel, extra="allow"):
    id: object
    note: str = "none"


class Page(pydantic.BaseModel, typing.Generic[T := typing.TypeVar("T")]):
    items: list[T]


class Declined(Exception):
    def __init__(self, *, code):
        super().__init__(f"declined with {code}")
        self.code = code


class Unprintable:
    def __repr__(self):
        raise RuntimeError("no repr")


def anatomy(value):
    """Equal for two values only if their types and contents are, all the way down."""
    if isinstance(value, set | frozenset):
        parts = sorted(map(anatomy, value), key=repr)
    elif isinstance(value, dict):
        parts = [(anatomy(key), anatomy(item)) for key, item in value.items()]
    elif isinstance(value, list | tuple | collections.deque):
        parts = list(map(anatomy, value))
    elif isinstance(value, Line | Parcel | Order):
        parts = [anatomy(getattr(value, name, None)) for name in ("item", "_content", "id")]
    else:
        parts = hex(value) if type(value) is int else repr(value)
    return type(value), parts


EXAMPLES = {
    "tuple": (1, ("a", [2.0, True])),
    "sets": [{1, "1"}, frozenset({(1, 2)})],
    "non-string keys": {1: "a", "1": "b", (1, 2): None, None: 0},
    "huge integers": [2**64, -(2**63) - 1, 10**5000, -(10**5000)],
    "special floats": [float("nan"), float("-inf"), -0.0, complex(-0.0, 1)],
    "bytes": [b"\xff\x00", bytearray(b"ab"), b"x" * 100, "x" * 100],
    "broken text": "half an emoji \ud83d",
    "exact numbers": [Decimal("49.90"), Decimal("NaN"), Fraction(1, 3)],
    "identifiers": [uuid.UUID(int=7), ipaddress.ip_network("192.0.2.0/24"), Sku("A-1")],
    "paths": [Path("a/b.txt"), PureWindowsPath("C:/a")],
    "repeated hour": dt.datetime(2024, 10, 27, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Oslo")),
    "named offset": dt.datetime(2024, 1, 1, tzinfo=dt.timezone(dt.timedelta(hours=1), "CET")),
    "dates": [dt.date.min, dt.time(1, 2, tzinfo=dt.UTC), dt.timedelta.max],
    "enums": [Colour.RED, Colour.MIXED, Access.READ | Access.WRITE],
    "records": [Line((1,)), Parcel({2}), Point(1), types.SimpleNamespace(a=(1,))],
    "pydantic": [Order(id=Decimal(1)), Page[Line](items=[Line(1)]), pydantic.AnyUrl("a://b/c")],
    "collections": [collections.Counter("aab"), collections.OrderedDict(b=1, a=2)],
    "exception": Declined(code=51),
    "system error": FileNotFoundError(2, "No such file", "a.txt"),
    "exception group": ExceptionGroup("both", [ValueError(1), KeyError("k")]),
}


@pytest.mark.parametrize("value", EXAMPLES.values(), ids=EXAMPLES)
def test_a_dry_run_serves_the_same_type_and_value(value):
    back = served(value)
    assert back is not value
    assert anatomy(back) == anatomy(value)


def test_what_equality_overlooks_comes_back_too():
    groups, recent, order = served(
        [collections.defaultdict(list), collections.deque([1], maxlen=2), Order(id=1, gift=True)]
    )
    assert groups["new"] == []
    assert recent.maxlen == 2
    assert order.model_dump(exclude_unset=True) == {"id": 1, "gift": True}


def test_an_exception_keeps_its_attributes():
    assert served(Declined(code=51)).code == 51
    assert served(FileNotFoundError(2, "No such file", "a.txt")).filename == "a.txt"


zones = st.sampled_from([None, dt.UTC, ZoneInfo("America/Lima"), dt.timezone(dt.timedelta(0, 90))])
hashables = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.integers(-(2**200), 2**200),
    st.floats(allow_nan=False),
    st.text(st.characters(exclude_categories=())),
    st.binary(max_size=80),
    st.decimals(allow_nan=False),
    st.fractions(),
    st.uuids(),
    st.dates(),
    st.times(timezones=zones),
    st.datetimes(dt.datetime(2, 1, 1), dt.datetime(9998, 1, 1), timezones=zones),
    st.timedeltas(),
    st.sampled_from([*Colour, *Access]),
)


def containers(inner):
    return st.one_of(
        st.lists(inner, max_size=4),
        st.lists(inner, max_size=4).map(tuple),
        st.lists(inner, max_size=4).map(collections.deque),
        st.dictionaries(st.text(max_size=5), inner, max_size=4),
        st.dictionaries(hashables | st.tuples(hashables), inner, max_size=4),
        st.frozensets(hashables, max_size=4),
        *(inner.map(cls) for cls in (Line, Parcel, Point, lambda item: Order(id=item))),
    )


values = st.recursive(hashables | st.floats() | st.complex_numbers(), containers, max_leaves=12)


@settings(max_examples=40)
@given(st.lists(values, min_size=1, max_size=4))
def test_any_data_survives_the_files_and_a_dry_run(value):
    assert anatomy(served(value)) == anatomy(value)
    assert anatomy(replaykit.load("trip").golden.tool_calls[0].result) == anatomy(value)


@settings(max_examples=40)
@given(values)
def test_any_data_as_an_input_and_argument_is_kept(value):
    @replaykit.tool
    def save_item(item):
        return "saved"

    @replaykit.agent
    def saver(item):
        return save_item(item)

    with replaykit.record("save", force=True):
        saver(value)
    golden = replaykit.load("save").golden
    assert anatomy(golden.turns[0].input["item"]) == anatomy(value)
    assert anatomy(golden.tool_calls[0].args["item"]) == anatomy(value)


def test_empty_and_dotted_keys_in_an_argument_are_found_again():
    @replaykit.tool
    def save_table(table):
        return "saved"

    @replaykit.agent
    def saver(message: str):
        return save_table({"a": {"": 1}, "b.c": {"d": 2}, "b": {"c": {"e": 3}}})

    with replaykit.record("save"):
        saver("Save.")
    replaykit.replay("save", mode="dry").assert_passed()


def cyclic():
    value = {}
    value["self"] = value
    return value


def nested(depth, wrap=lambda inner: [inner]):
    value = 0
    for _ in range(depth):
        value = wrap(value)
    return value


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (cyclic, "result.self (a dict: it contains itself)"),
        (lambda: {"guard": threading.Lock()}, "result.guard (a lock"),
        (lambda: [Unprintable()], "result.0 (a Unprintable"),
        (lambda: {"rows": iter([1])}, "reading it would use it up"),
        (lambda: nested(5000), "nested over 64 deep"),
        (lambda: collections.defaultdict(lambda: 1), "result.factory"),
    ],
)
def test_what_cannot_be_stored_reaches_the_caller_and_is_refused_by_name(make, named):
    with pytest.warns(replaykit.ReplaykitWarning, match="get_value") as caught:
        agent, _ = record_result(make())
    assert named in str(caught[0].message)
    [trial] = replaykit.replay("trip", agent=agent, mode="dry").trials
    assert trial.verdict.status == "error"
    assert named in trial.verdict.explanation


@settings(max_examples=15)
@given(st.integers(55, 70), st.sampled_from([Line, Point, lambda v: {1: v}, lambda v: (v,)]))
def test_a_deep_value_either_comes_back_or_is_refused(depth, wrap):
    value = nested(depth, wrap)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        agent, received = record_result(value)
    [trial] = replaykit.replay("trip", agent=agent, mode="dry").trials
    if any("cannot be stored" in str(each.message) for each in caught):
        assert "nested over" in trial.verdict.explanation
    else:
        assert received[1] == value


def test_loading_imports_nothing_and_a_missing_class_is_named(project):
    (project / "vanishing.py").write_text(
        "import dataclasses\n@dataclasses.dataclass\nclass Coupon:\n    code: str\n"
    )
    coupon = __import__("vanishing").Coupon("SPRING")
    agent, _ = record_result(coupon)
    type(coupon).__qualname__ = "Gone"
    del sys.modules["vanishing"]

    assert replaykit.load("trip").golden.tool_calls[0].result == {"code": "SPRING"}
    [trial] = replaykit.replay("trip", agent=agent, mode="dry").trials
    assert "vanishing:Coupon, which is not imported" in trial.verdict.explanation
    assert "vanishing" not in sys.modules
