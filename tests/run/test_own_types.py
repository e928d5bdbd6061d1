"""A user's own classes: their constructors never run again, and any can be registered."""

import collections
import dataclasses
import pathlib
import threading
import uuid
from decimal import Decimal

import pydantic
import pytest
from run.round_trip import record_result, served

import replaykit

constructed = []


def counting(base):
    """A subclass that notes each time that its constructor runs."""

    class Counting(base):
        def __new__(cls, *args):
            constructed.append(cls)
            made = base.__new__(cls) if base.__new__ is object.__new__ else base.__new__(cls, *args)
            vars(made)["currency"] = "EUR"
            return made

        def __str__(self):
            return "in its own words"

    Counting.__qualname__ += base.__name__
    return Counting


@dataclasses.dataclass
class Box:
    size: int


@pytest.mark.parametrize(
    ("base", "argument"),
    [
        (collections.namedtuple("Money", "cents"), 4990),
        (Decimal, "49.90"),
        (float, 49.9),
        (tuple, [1]),
        (uuid.UUID, "0" * 32),
        (Box, 3),
        (collections.UserDict, {"a": 1}),
    ],
)
def test_a_constructor_does_not_run_again(base, argument):
    value = counting(base)(argument)
    constructed.clear()

    back = served(value)

    assert not constructed
    assert (type(back), back, back.currency) == (type(value), value, "EUR")


def test_a_subclass_of_a_path_or_a_secret_keeps_its_class():
    class Report(type(pathlib.Path())):
        pass

    class Pin(pydantic.SecretStr):
        def __init__(self, number):
            super().__init__(f"{number:04}")

    report, pin = served([Report("a/b.txt"), Pin(7)])

    assert (type(report), report.name) == (Report, "b.txt")
    assert (type(pin), pin.get_secret_value()) == (Pin, "<secret:1>")


def test_a_registered_class_and_its_subclasses_are_stored_by_their_attributes():
    @replaykit.register_type
    class Price:
        __slots__ = ("_cents",)

        def __init__(self, amount):
            self._cents = round(amount * 100)

    class Offer(Price):
        pass

    offer = Offer(5)
    offer.until = "Friday"

    price, offer = served([Price(49.9), offer])

    assert (type(price), price._cents) == (Price, 4990)
    assert (type(offer), offer._cents, offer.until) == (Offer, 500, "Friday")


def test_a_class_can_be_registered_with_functions_which_loading_does_not_call():
    class Account:
        def __init__(self, number):
            self.number, self.lock = number, threading.Lock()

    made = []

    def from_data(number):
        made.append(number)
        return Account(number)

    replaykit.register_type(Account, to_data=lambda each: each.number, from_data=from_data)
    assert served(Account("A-1")).number == "A-1"

    made.clear()
    assert replaykit.load("trip").golden.tool_calls[0].plain_result == "A-1"
    assert not made


def test_a_function_that_fails_harms_nobody_and_is_named():
    class Broken:
        pass

    replaykit.register_type(Broken, to_data=lambda each: 1 / 0, from_data=lambda data: Broken())

    with pytest.warns(replaykit.ReplaykitWarning, match="Broken: reading it raised ZeroDivision"):
        record_result(Broken())


@pytest.mark.parametrize(
    ("given", "options", "said"),
    [
        (Box(1), {}, "takes a class"),
        (Box, {"to_data": vars}, "both to_data and from_data"),
        (type(threading.Lock()), {}, "holds more than its attributes"),
    ],
)
def test_a_registration_that_cannot_work_is_refused(given, options, said):
    with pytest.raises(replaykit.UsageError, match=said):
        replaykit.register_type(given, **options)
