"""The values that tools get from the standard library and from well-known packages."""

import array
import collections
import datetime as dt
import email
import email.mime.multipart
import email.mime.text
import email.policy
import io
import os
import pathlib
import re
import socket
import sys
import time
import types
import urllib.error
import uuid
from decimal import Decimal

import anthropic
import httpx
import httpx2
import numpy as np
import pandas as pd
import pydantic
import pytest
import requests
from run.round_trip import record_result, served, stored_bytes

import replaykit
from replaykit._run.decode import decode
from replaykit._run.tree import Typed

STANDARD = [
    collections.ChainMap({"a": 1}, {"a": 2, "b": 3}),
    collections.UserDict(a=(1,)),
    collections.UserList([1]),
    collections.UserString("a"),
    types.MappingProxyType({"a": 1}),
    {"a": 1}.keys(),
    {"a": 1}.values(),
    {"a": 1}.items(),
    range(1, 9, 2),
    array.array("h", [1, 2]),
    re.compile("a+", re.IGNORECASE),
    time.gmtime(0),
    os.stat(__file__),
]


def test_the_standard_containers_come_back():
    back = served(STANDARD)

    assert [(type(each), repr(each)) for each in back] == [(type(e), repr(e)) for e in STANDARD]
    assert back[-2].tm_zone == STANDARD[-2].tm_zone
    assert back[-1].st_mtime_ns == STANDARD[-1].st_mtime_ns


NUMPY = [
    *(cls(49) for cls in (np.int8, np.uint64, np.float16, np.float64, np.longdouble, np.complex64)),
    np.float32(49.9),
    np.complex128(1 + 2j),
    np.bool_(True),
    np.str_("a"),
    np.bytes_(b"a"),
    np.datetime64("2026-01-02T03:04:05.123456789"),
    np.timedelta64(3, "D"),
    np.array(5),
    np.zeros((0, 3)),
    np.array([[1.5, np.nan], [-np.inf, 1e-30]], dtype="float32"),
    np.array(["NaT", "2026-01-02"], dtype="datetime64[D]"),
    np.array(["a", "bc"], dtype="U5"),
    np.array(["a"], dtype=np.dtypes.StringDType()),
    np.array([[1], [2, 3], None], dtype=object),
    np.array([(1, "a", 2.5)], dtype=[("id", "i4"), ("name", "U3"), ("price", "f8")]),
    np.arange(400 * 400, dtype="uint8").reshape(400, 400).T,
]


def test_numpy_values_come_back():
    for back, value in zip(served(NUMPY), NUMPY, strict=True):
        assert type(back) is type(value)
        np.testing.assert_array_equal(back, value, strict=True)


def orders():
    return pd.DataFrame(
        {
            "id": ["A-1", None, "A-3"],
            "amount": [49.9, np.nan, 5.0],
            "count": pd.array([1, None, 3], dtype="Int64"),
            "status": pd.Categorical(["late", "sent", "late"], ["sent", "late"], ordered=True),
            "placed": pd.to_datetime(["2026-01-02", None, "2026-07-02"]),
            "due": pd.date_range("2026-01-02", periods=3, tz="Europe/Oslo"),
            "wait": pd.to_timedelta([1, 2, None], unit="h"),
            "month": pd.period_range("2026-01", periods=3, freq="M"),
            "band": pd.cut([1, 5, 9], 2),
            "other": [Decimal(1), {"a": 1}, None],
        }
    )


def test_pandas_values_come_back():
    frames = [
        orders(),
        orders().set_index(["id", "status"]),
        orders().set_index("due"),
        orders()[orders()["amount"] > 9],
        orders()[["amount"]].describe(),
        pd.DataFrame([[1, 2]], columns=["a", "a"]),
        pd.DataFrame(np.eye(2)),
        pd.DataFrame(),
    ]
    series = [orders()["amount"], orders()["id"].value_counts(), orders().iloc[0]]
    series += [pd.Series([1, 2], pd.date_range("2026-01-02", periods=2))]
    scalars = [pd.Timestamp("2026-01-02 03:04:05.123456789", tz="Asia/Tokyo"), pd.Timedelta(5)]
    scalars += [pd.Timestamp("2026-01-02T03:04+02:00"), pd.NA, pd.NaT]

    frames_back, series_back, scalars_back = served([frames, series, scalars])

    for back, frame in zip(frames_back, frames, strict=True):
        pd.testing.assert_frame_equal(back, frame, check_exact=True, check_index_type=True)
    for back, each in zip(series_back, series, strict=True):
        pd.testing.assert_series_equal(back, each, check_exact=True)
    assert repr(scalars_back) == repr(scalars)


def mail(to="ann@example.com", text="Grüße from the shop.\n"):
    message = email.message.EmailMessage()
    message["To"], message["Subject"] = to, "Your refund, på vei"
    message["Message-ID"] = f"<{uuid.uuid4()}@example.com>"
    message.set_content(text)
    message.add_attachment(b"\xff\x00", "application", "pdf", filename="receipt.pdf")
    message.as_bytes()  # As sending does, which draws a random boundary.
    return message


def older_mail(text):
    message = email.mime.multipart.MIMEMultipart()
    message.attach(email.mime.text.MIMEText(text, "plain", "utf-8"))
    message.as_bytes()
    return message


def test_mail_comes_back():
    parsed = email.message_from_bytes(mail().as_bytes(), policy=email.policy.default)
    messages = [mail(), parsed, older_mail("Grüße"), email.message.EmailMessage()]

    for back, message in zip(served(messages), messages, strict=True):
        assert (type(back), back.as_bytes()) == (type(message), message.as_bytes())


def test_a_secret_in_an_encoded_mail_or_in_a_column_is_hidden():
    users = pd.DataFrame({"user": ["ann"], "password": ["hunter2"]})
    message, frame, texts = served(
        [older_mail("api_key=planted-1234"), users, np.array(["hunter2"])]
    )

    assert message.get_payload(0).get_payload(decode=True) == b"api_key=<secret:1>"
    assert frame.to_dict("list") == {"user": ["ann"], "password": ["<secret:2>"]}
    assert texts.tolist() == ["<secret:2>"]


def replay_with(recorded, replayed):
    amounts = iter([recorded, replayed])

    @replaykit.tool
    def refund(amount):
        return "refunded"

    @replaykit.agent
    def support(message: str):
        return refund(next(amounts))

    with replaykit.record("refund", force=True):
        support("Refund it.")
    return replaykit.replay("refund", mode="dry").trials[0].verdict.status


@pytest.mark.parametrize(
    "make",
    [
        np.int64,
        lambda amount: np.array([amount]),
        lambda amount: pd.DataFrame({"amount": [amount]}),
        lambda amount: pd.Series([1], index=[amount]),
        lambda amount: mail(to=f"user{amount}@example.com"),
    ],
    ids=["scalar", "array", "frame", "index", "mail"],
)
def test_an_amount_inside_such_a_value_is_compared(make):
    assert replay_with(make(49), make(49)) == "pass"
    assert replay_with(make(49), make(499)) == "fail"


def test_a_numpy_amount_equals_the_number_that_it_is():
    assert replay_with(49.9, np.float32(49.9)) == replay_with(np.int64(49), 49) == "pass"


def raised_by(work):
    with pytest.raises(Exception) as caught:  # noqa: PT011
        work()
    return caught.value


@pytest.mark.parametrize("library", [httpx, httpx2])
def test_an_httpx_error_comes_back_with_its_response_and_without_its_key(project, library):
    request = library.Request("GET", "http://shop.test/a", headers={"X-Api-Key": "planted-1234"})
    response = library.Response(404, json={"error": "gone"}, request=request)
    error = raised_by(response.raise_for_status)

    back = served(error)

    assert (type(back), str(back), back.request.url) == (type(error), str(error), request.url)
    assert (back.response.status_code, back.response.json()) == (404, {"error": "gone"})
    assert back.response.headers == response.headers
    assert b"planted-1234" not in stored_bytes(project)


def test_an_aiohttp_error_comes_back():
    aiohttp = pytest.importorskip("aiohttp")
    from multidict import CIMultiDict, CIMultiDictProxy
    from yarl import URL

    url, headers = (
        URL("http://shop.test/a"),
        CIMultiDictProxy(CIMultiDict({aiohttp.hdrs.ETAG: "1"})),
    )
    request = aiohttp.RequestInfo(url, "GET", headers, url)
    error = aiohttp.ClientResponseError(request, (), status=404, message="Gone", headers=headers)

    back = served(error)

    assert (str(back), back.headers["etag"], back.request_info) == (str(error), "1", request)


def test_a_model_sdks_error_comes_back():
    response = httpx2.Response(429, request=httpx2.Request("POST", "http://model.test"))
    back = served(anthropic.RateLimitError("Slow down.", response=response, body={"a": 1}))

    assert (back.status_code, back.body, back.response.is_error) == (429, {"a": 1}, True)


def test_the_errors_of_requests_come_back():
    response = requests.Response()
    response.status_code, response.raw = 404, io.BytesIO(b'{"error": "gone"}')
    response.request = requests.Request("GET", "http://shop.test/a").prepare()
    assert response.content
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        refused = raised_by(lambda: requests.get(f"http://127.0.0.1:{deaf.getsockname()[1]}"))

    status, connection = served([raised_by(response.raise_for_status), refused])

    assert (status.response.status_code, status.response.json()) == (404, {"error": "gone"})
    assert status.request.url == "http://shop.test/a"
    assert (type(connection), str(connection)) == (requests.ConnectionError, str(refused))


def test_an_error_of_urllib_comes_back_and_its_body_is_left_to_the_caller():
    def not_found(body):
        return urllib.error.HTTPError(
            "http://shop.test", 404, "Gone", email.message.Message(), body
        )

    unread = not_found(io.BufferedReader(io.BytesIO(b"gone")))
    at_hand, on_network = served([not_found(io.BytesIO(b"gone")), unread])

    assert (at_hand.code, str(at_hand), at_hand.read()) == (404, "HTTP Error 404: Gone", b"gone")
    assert unread.read() == b"gone"
    with pytest.raises(replaykit.ReplaykitError, match="was not recorded"):
        on_network.read()


class Booking(pydantic.BaseModel):
    seats: int = pydantic.Field(gt=0)
    day: dt.date
    name: str
    extras: list[str] = []

    @pydantic.field_validator("name")
    @classmethod
    def known(cls, name):
        raise ValueError("nobody of that name")


@pytest.mark.parametrize(
    "work",
    [lambda: Booking(seats=0, name="Ann"), lambda: Booking.model_validate_json('{"extras": 1}')],
)
def test_a_validation_error_comes_back(work):
    error = raised_by(work)

    back = served(error)

    assert (type(back), back.title, back.json(include_url=False)) == (
        pydantic.ValidationError,
        "Booking",
        error.json(include_url=False),
    )


@pytest.mark.parametrize("module", ["pathlib", "pathlib._local"])
def test_a_path_from_another_platform_or_python_comes_back(module):
    windows = decode(Typed("text", f"{module}:WindowsPath", r"reports\q3.pdf"), "result")
    posix = decode(Typed("text", f"{module}:PosixPath", "reports/q3.pdf"), "result")

    assert (windows.name, str(windows)) == ("q3.pdf", r"reports\q3.pdf")
    assert posix == pathlib.PurePosixPath("reports/q3.pdf")


def unread_response():
    return httpx.Response(200, content=iter([b"a"]))


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (unread_response, "its body has not been read"),
        (lambda: np.ma.masked_array([1]), "a MaskedArray"),
        (lambda: sys.version_info, "sys:version_info"),
    ],
)
def test_what_cannot_be_served_is_named_when_it_is_recorded(make, named):
    with pytest.warns(replaykit.ReplaykitWarning, match=f"get_value.*{named}"):
        record_result(make())
