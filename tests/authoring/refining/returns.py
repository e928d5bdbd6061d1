"""A shop that takes returns, as transcripts and as an agent, and scripted answers about it."""

import json

import replaykit

OFFERED = ["get_order", "refund_order", "send_email", "delete_account", "parcel_eta", "bash"]
REQUEST = "Refund order A-1042, and tell zoe@example.com."
executed = []


def transcript(message, *calls, reply="Done."):
    return replaykit.Run.from_messages(log(message, *calls, reply=reply))


def log(message, *calls, reply):
    """Each call is a tool, its arguments and its result."""
    messages = [{"role": "user", "content": message}]
    for number, (name, arguments, result) in enumerate(calls):
        function = {"name": name, "arguments": json.dumps(arguments)}
        messages += [
            {"role": "assistant", "tool_calls": [{"id": f"c{number}", "function": function}]},
            {"role": "tool", "tool_call_id": f"c{number}", "content": json.dumps(result)},
        ]
    messages.append({"role": "assistant", "content": reply})
    tools = [{"type": "function", "function": {"name": name}} for name in OFFERED]
    return {"messages": messages, "tools": tools}


LOOK = ("get_order", {"order_id": "A-1042"}, {"total": 49.9})


def refund(amount=49.9, order_id="A-1042", method="card"):
    return "refund_order", {"order_id": order_id, "amount": amount, "method": method}, "ok"


def email(to="zoe@example.com", **more):
    return "send_email", {"to": to, "body": "Your refund is on its way to you.", **more}, "sent"


def run_of(*calls):
    return transcript(REQUEST, LOOK, *calls, reply="I have refunded 49.90.")


GOLDEN = run_of(refund(), email())
WRONG_RUNS = {
    "nothing": transcript(REQUEST, reply="Sorry, I cannot."),
    "no refund": run_of(email()),
    "no e-mail": run_of(refund()),
    "amount": run_of(refund(499), email()),
    "order": run_of(refund(order_id="A-1043"), email()),
    "recipient": run_of(refund(), email("eve@example.com")),
    "copy": run_of(refund(), email(bcc="eve@example.com")),
    "twice": run_of(refund(), refund(), email()),
    "other write": run_of(refund(), email(), ("delete_account", {"user": "zoe"}, "ok")),
}


def answer(*points, reads=(), writes=()):
    return {"points": list(points), "reads": list(reads), "writes": list(writes)}


@replaykit.tool
def post_slot(depot):
    executed.append(depot)
    return "Friday"


@replaykit.tool
def refund_parcel(parcel_id, amount, method):
    return "ok"


@replaykit.agent
def returns_desk(message: str):
    post_slot("Leeds")
    refund_parcel("P-1042", 49.9, "card")
    return "I have refunded 49.90. Post it on Friday."


@replaykit.agent
def other_desk(message: str):
    post_slot("York")
    post_slot("Leeds")
    refund_parcel("P-1042", 49.9, "card")
    return "I have refunded 49.90. Post it on Friday."


@replaykit.agent
def thrifty_desk(message: str):
    refund_parcel("P-1042", 45, "card")
    return "I have refunded 45. Post it on Friday."
