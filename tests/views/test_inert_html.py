"""Whatever a recording holds, it is only ever shown."""

import base64
import hashlib
import re

import attrs
import pytest
from views.view_helpers import drawn, parse

import replaykit
from replaykit._views.html import report_page
from replaykit.criteria import Rubric

MARKUP = "</style></title></details>\"'><script>x()</script><img src=x onerror=x()>{{7*7}}&lt;<!--"
CODES = "\x1b[31m\x00\x9b\r\u202e\u2066\u200f\U000e0041"
VISIBLE = r"\x1b[31m\x00\x9b\r\u202e\u2066\u200f\U000e0041"
TAGS = (
    "html head meta title style body main h1 p div span b i small code del ins a details summary "
    "table thead tbody tr th td"
)
ATTRIBUTES = (
    "class open id href role aria-label aria-hidden scope lang charset name content http-equiv"
)


def nasty(field):
    return f"{field}:{CODES}{MARKUP}"


@pytest.fixture
def things(project):
    state = {"value": nasty("value"), "raises": False}

    @replaykit.tool(name=nasty("tool"), effect="write")
    def send(data):
        if state["raises"]:
            raise ValueError(nasty("error"))
        return {nasty("result"): [nasty("item")] * 5}

    @replaykit.agent(name=nasty("agent"), version=nasty("version"))
    def agent(message: str, extra: str = "") -> str:
        send({nasty("key"): state["value"]})
        return nasty("reply") + state["value"]

    with replaykit.record("nasty"):
        agent(nasty("message"), extra=nasty("extra"))
    scenario = replaykit.load("nasty")
    scenario.path.write_text(
        scenario.path.read_text(encoding="utf-8")
        + '[[criteria]]\nkind = "rubric"\ntext = "Good."\n',
        encoding="utf-8",
    )
    trials = []
    for change in ({}, {"value": nasty("other") * 9}, {"raises": True}):
        state.update(change)
        trials += replaykit.replay(
            agent=agent,
            mode="live",
            guard_writes=False,
            judge=lambda *_: (False, nasty("reasoning")),
        ).trials
    trials = [
        attrs.evolve(each, scenario=nasty("scenario"), requested_model=nasty("model"))
        for each in trials
    ]
    scenario = attrs.evolve(
        scenario,
        name=nasty("scenario"),
        tags=(nasty("tag"),),
        criteria=(*scenario.criteria, Rubric(text=nasty("rubric"))),
    )
    unjudged = replaykit.diff(scenario.golden, trials[1].run)
    report = replaykit.Report(tuple(trials), stopped=nasty("stopped"))
    return [scenario, scenario.golden, unjudged, *trials, *(t.diff for t in trials), report]


def test_markup_and_escape_codes_stay_text_in_every_view(things):
    for page in [*map(drawn, things), parse(report_page(things[-1]))]:
        elements = list(page.walk())
        assert {each.tag for each in elements} <= set(TAGS.split())
        assert {name for each in elements for name in each.attributes} <= set(ATTRIBUTES.split())
        assert not any("x()" in (value or "") for e in elements for value in e.attributes.values())
        assert len(page.find("style")) == 1
        assert not set(page.text) & set(CODES) - set("[31m")
        assert VISIBLE + MARKUP in page.text


def test_each_field_is_still_there_to_be_read(things):
    text = parse(report_page(things[-1])).text + drawn(things[0]).text
    fields = "message reply tool key value other error reasoning scenario model version stopped tag"
    for field in [*fields.split(), "rubric"]:
        assert f"{field}:{VISIBLE}{MARKUP}" in text


def test_a_page_allows_nothing_but_its_own_stylesheet(things):
    page = parse(report_page(things[-1]))
    [policy] = [e.attributes["content"] for e in page.find("meta") if "http-equiv" in e.attributes]
    css = page.find("style")[0].text
    digest = base64.b64encode(hashlib.sha256(css.encode()).digest()).decode()
    assert policy.startswith(f"default-src 'none'; style-src 'sha256-{digest}';")
    assert not re.search(r"url\(|@import", css)
    assert all(link.attributes["href"].startswith("#") for link in page.find("a"))
