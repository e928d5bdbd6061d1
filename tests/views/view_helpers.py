"""Write runs in a few lines, and read HTML as a browser would."""

import json
from html.parser import HTMLParser

import replaykit


def call(name, result="ok", /, **args):
    return name, args, result


def turn(*calls, ask="Please do it.", reply="Done."):
    """A list among the calls is a batch."""
    messages = [{"role": "user", "content": ask}]
    for number, part in enumerate(calls):
        batch = part if isinstance(part, list) else [part]
        ids = [f"c{number}-{n}" for n in range(len(batch))]
        asked = [
            {"id": key, "function": {"name": name, "arguments": json.dumps(args)}}
            for key, (name, args, _) in zip(ids, batch, strict=True)
        ]
        messages.append({"role": "assistant", "content": None, "tool_calls": asked})
        messages += [
            {"role": "tool", "tool_call_id": key, "content": json.dumps(result)}
            for key, (*_, result) in zip(ids, batch, strict=True)
        ]
    return [*messages, {"role": "assistant", "content": reply}]


def talk(*turns):
    return replaykit.Run.from_messages([message for each in turns for message in each])


def doing(*calls, **words):
    return talk(turn(*calls, **words))


def judged(golden, run, *extra, mode="live"):
    """The diff, with the verdict of the golden's generated criteria."""
    verdict = replaykit.evaluate(run, [*replaykit.generate_criteria(golden), *extra], mode=mode)
    return replaykit.diff(golden, run, verdict=verdict)


class Element:
    def __init__(self, tag, attributes=(), parent=None):
        self.tag, self.attributes, self.parent, self.children = tag, dict(attributes), parent, []

    @property
    def text(self):
        return "".join(each if isinstance(each, str) else each.text for each in self.children)

    @property
    def words(self):
        """What a reader sees before unfolding anything."""
        shown = self.children if self.tag != "style" else []
        if self.tag == "details" and "open" not in self.attributes:
            shown = self.find("summary")[:1]
        parts = (each if isinstance(each, str) else each.words for each in shown)
        return " ".join(" ".join(parts).split())

    def walk(self):
        for child in self.children:
            if isinstance(child, Element):
                yield child
                yield from child.walk()

    def find(self, name):
        """By tag or by class."""
        return [e for e in self.walk() if name in (e.tag, *e.attributes.get("class", "").split())]


class _Parser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.open = Element("document")

    def handle_starttag(self, tag, attrs):
        self.open.children.append(element := Element(tag, attrs, self.open))
        if tag != "meta":
            self.open = element

    def handle_endtag(self, tag):
        assert tag == self.open.tag
        self.open = self.open.parent

    def handle_data(self, data):
        self.open.children.append(data)


def parse(html):
    parser = _Parser()
    parser.feed(html)
    parser.close()
    assert parser.open.tag == "document"
    return parser.open


def drawn(thing):
    return parse(thing._repr_html_())
