"""`wrap` on clients, collections of tools and dispatchers."""

import contextlib
import copy
import inspect
import json
import pickle
import types

import pytest
from replay.trial_helpers import edit, expect, finish, names, record

import replaykit

executed = []


def did(what):
    executed.append(what)
    return f"did {what}"


class Refunds:
    def create(self, order: str, amount: float = 1.0):
        return did(order)


class Session:
    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        pass

    def save(self, row, table="orders"):
        return did(row)


class Shop:
    base_url = "https://shop.example"
    Error = LookupError

    def __init__(self):
        self.refunds = Refunds()
        self.regions = {"eu": Refunds()}
        self.tags = ["a"]

    def get_order(self, order: str) -> str:
        """Look up an order."""
        return did(order)

    async def cancel(self, order):
        return did(order)

    def pages(self, order):
        yield did(order)

    async def events(self, order):
        yield did(order)

    @property
    def billing(self):
        return self.refunds

    def session(self):
        did("open")
        return Session()

    @contextlib.contextmanager
    def transaction(self):
        did("begin")
        yield Session()

    @contextlib.asynccontextmanager
    async def connect(self):
        did("connect")
        yield Session()

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        pass


def served(act):
    """Record an action, check that a dry run repeats it without executing, and give the golden."""
    executed.clear()
    golden = record(replaykit.agent(lambda message: finish(act())))
    assert executed
    executed.clear()
    assert expect("pass").run.output == golden.output
    assert executed == []
    return golden


def within(manager, act):
    with manager as entered:
        return act(entered)


async def connected(shop):
    async with shop.connect() as session:
        return session.save("a")


@pytest.mark.parametrize(
    ("act", "tools"),
    [
        (lambda shop: shop.get_order("a"), ["get_order"]),
        (lambda shop: shop.cancel("a"), ["cancel"]),
        (lambda shop: shop.pages("a"), ["pages"]),
        (lambda shop: shop.events("a"), ["events"]),
        (lambda shop: shop.refunds.create("a"), ["refunds.create"]),
        (lambda shop: shop.billing.create("a"), ["billing.create"]),
        (lambda shop: copy.copy(shop).get_order("a"), ["get_order"]),
        (lambda shop: copy.deepcopy(shop).refunds.create("a"), ["refunds.create"]),
        (lambda shop: within(shop, lambda same: same.get_order("a")), ["get_order"]),
        (lambda shop: within(shop.session(), lambda s: s.save("a")), ["session", "session.save"]),
        (
            lambda shop: within(shop.transaction(), lambda s: s.save(row="a")),
            ["transaction", "transaction.save"],
        ),
        (connected, ["connect", "connect.save"]),
    ],
)
def test_a_clients_methods_are_tools_named_by_path(act, tools):
    shop = replaykit.wrap(Shop())

    assert names(served(lambda: act(shop))) == tools


def test_a_wrapped_client_passes_for_the_client():
    real = Shop()
    shop = replaykit.wrap(real)
    shop.timeout = 3

    assert isinstance(shop, Shop)
    assert (shop.base_url, shop.Error, real.timeout) == (Shop.base_url, LookupError, 3)
    assert shop.tags is real.tags
    assert inspect.signature(shop.get_order) == inspect.signature(real.get_order)
    assert shop.get_order.__doc__ == "Look up an order."
    assert replaykit.wrap(shop) is shop
    assert not hasattr(shop, "missing")
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(shop)


def test_a_module_is_a_client():
    module = types.ModuleType("billing")
    module.Refund = type("Refund", (), {"create": staticmethod(did)})
    billing = replaykit.wrap(module)

    assert names(served(lambda: billing.Refund.create("a"))) == ["Refund.create"]


def test_a_prefix_keeps_two_clients_apart():
    eu, us = (replaykit.wrap(Shop(), name=name) for name in ("eu", "us"))

    golden = served(lambda: [eu.get_order("a"), us.get_order("b")])
    assert names(golden) == ["eu.get_order", "us.get_order"]


def test_two_clients_with_one_method_name_are_an_error():
    class Archive:
        def get_order(self, order):
            return order

    shop, archive = replaykit.wrap(Shop()), replaykit.wrap(Archive())

    with pytest.raises(replaykit.RecordingError, match="two tools are named 'get_order'"):
        record(replaykit.agent(lambda message: [shop.get_order("a"), archive.get_order("a")]))


def test_options_apply_to_the_clients_tools():
    shop = replaykit.wrap(Shop(), effect={"get_order": "local"}, ignore=["amount"])
    agent = replaykit.agent(lambda message: [shop.get_order("a"), shop.refunds.create("b", 2.0)])

    assert record(agent).tool_calls[1].args == {"order": "b"}
    executed.clear()
    expect("pass")
    assert executed == ["a"]


def test_a_client_that_is_not_live_is_served_in_live_trials():
    shop = replaykit.wrap(Shop(), live=False)
    served(lambda: shop.refunds.create("a"))

    expect("pass", mode="live")
    assert executed == []


def test_a_scenario_can_name_a_sub_clients_tool_that_was_never_called():
    shop = replaykit.wrap(Shop(), name="unused")
    record(replaykit.agent(lambda message: None))
    edit(tools={"unused.refunds.create": {"use": "excluded"}})

    expect("fail", "excluded", mode="live", agent=lambda message: shop.refunds.create("a"))


def test_a_session_opened_in_a_dry_run_refuses_a_method_that_was_never_recorded():
    shop = replaykit.wrap(Shop())
    served(lambda: within(shop.session(), lambda session: session.save("a")))

    def support(message):
        with shop.session() as session, contextlib.suppress(Exception):
            session.save("a")
            session.drop("orders")
        return "did a"

    expect("fail", "session.drop", agent=support)


def test_a_dict_of_functions_is_named_by_its_keys():
    tools = replaykit.wrap({"refund": did})

    assert names(served(lambda: tools["refund"]("a"))) == ["refund"]


@pytest.mark.parametrize("collection", [list, tuple])
def test_a_list_of_functions_is_named_by_the_functions(collection):
    tools = replaykit.wrap(collection([did, replaykit.tool(Refunds().create, name="refund")]))

    assert type(tools) is collection
    assert names(served(lambda: [tool("a") for tool in tools])) == ["did", "refund"]


class NamedTool:
    description = "Does as it is told."

    def __init__(self, name):
        self.name = name

    def invoke(self, input):
        return did(input["order"])

    async def ainvoke(self, input):
        return self.invoke(input)

    def __call__(self, order):
        return did(order)


@pytest.mark.parametrize(
    "use",
    [lambda t: t.invoke({"order": "a"}), lambda t: t.ainvoke({"order": "a"}), lambda t: t("a")],
)
def test_a_tool_object_is_one_tool_however_it_is_called(use):
    [tool] = replaykit.wrap([NamedTool("refund")])

    [call] = served(lambda: use(tool)).tool_calls
    assert (call.name, call.args) == ("refund", {"order": "a"})
    assert isinstance(tool, NamedTool)
    assert tool.name == "refund"


def call(name, args):
    return did(name)


async def acall(tool_name, arguments):
    return did(tool_name)


def spread(name, **kwargs):
    return did(name)


class Toolbox:
    def call_tool(self, name, arguments=None):
        return did(name)


@pytest.mark.parametrize(
    "act",
    [
        lambda: replaykit.wrap(call)("refund", {"order": "a"}),
        lambda: replaykit.wrap(call)(args={"order": "a"}, name="refund"),
        lambda: replaykit.wrap(call)("refund", json.dumps({"order": "a"})),
        lambda: replaykit.wrap(acall)("refund", {"order": "a"}),
        lambda: replaykit.wrap(spread)("refund", order="a"),
        lambda: replaykit.wrap(Toolbox()).call_tool("refund", {"order": "a"}),
    ],
)
def test_each_name_given_to_a_dispatcher_is_a_tool(act):
    [recorded] = served(act).tool_calls

    assert (recorded.name, recorded.args) == ("refund", {"order": "a"})


def test_a_dispatched_tool_can_have_an_argument_called_name():
    dispatch = replaykit.wrap(call)

    [recorded] = served(lambda: dispatch("add_tag", {"name": "late"})).tool_calls
    assert (recorded.name, recorded.args) == ("add_tag", {"name": "late"})


@pytest.mark.parametrize(
    ("client", "message"),
    [
        (Shop, "not a class"),
        ("shop", "not a str"),
        (None, "not a NoneType"),
        ([did, did], "Two tools are named 'did'"),
        ([NamedTool("a"), NamedTool("a")], "Two tools are named 'a'"),
        ({"refund": 3}, "cannot tell how 'refund'"),
    ],
)
def test_what_cannot_be_wrapped_is_named(client, message):
    with pytest.raises(replaykit.UsageError, match=message):
        replaykit.wrap(client)


def test_a_later_tool_of_another_agent_does_not_hide_that_this_agents_writes(capsys):
    pay = replaykit.tool(lambda: "Paid.", name="settle", effect="write")
    support = replaykit.agent(lambda message: pay())
    with replaykit.record("story"):
        support("Go")
    replaykit.tool(lambda: "Settled.", name="settle", effect="read", live=False)

    replaykit.replay(agent=support, mode="live")

    assert "will really execute: settle" in capsys.readouterr().err
