"""`tool` and `agent` on each kind of function, in production and while recording."""

import asyncio
import concurrent.futures
import contextvars
import functools
import inspect
import pickle
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from replay.trial_helpers import expect, finish, mail_tool, names, record

import replaykit

executed = []


def plain(text: str, /, times: int = 2, *, end: str = "") -> str:
    """Repeat a text."""
    executed.append(text)
    return text * times + end


async def coroutine(text: str, times: int = 2) -> str:
    return plain(text, times)


def generator(text: str, times: int = 2):
    yield from plain(text, times)


async def async_generator(text: str, times: int = 2):
    for chunk in plain(text, times):
        yield chunk


def hidden(fn):
    """An ordinary decorator, which hides what kind of function it has."""
    return functools.wraps(fn)(lambda *args, **kwargs: fn(*args, **kwargs))


KINDS = [plain, coroutine, generator, async_generator]
each_kind = pytest.mark.parametrize("fn", [*KINDS, *map(hidden, KINDS[1:])])
each_decorator = pytest.mark.parametrize("decorate", [replaykit.tool, replaykit.agent])


@replaykit.tool
def top_level():
    pass


@each_kind
@pytest.mark.parametrize("decorate", [replaykit.tool, replaykit.agent, replaykit.wrap])
def test_a_function_keeps_its_signature_kind_and_result(decorate, fn):
    decorated = decorate(fn)

    assert inspect.signature(decorated) == inspect.signature(fn)
    assert (decorated.__name__, decorated.__doc__) == (fn.__name__, fn.__doc__)
    for is_kind in ("iscoroutinefunction", "isgeneratorfunction", "isasyncgenfunction"):
        assert getattr(inspect, is_kind)(decorated) == getattr(inspect, is_kind)(fn)
    assert finish(decorated("a")) == finish(fn("a"))


@each_kind
def test_each_kind_of_tool_is_recorded_and_served(fn):
    repeat = replaykit.tool(fn, name="repeat")
    [call] = record(replaykit.agent(lambda text: "".join(finish(repeat(text)))), "a").tool_calls
    executed.clear()

    assert (call.name, call.args["text"], call.args["times"]) == ("repeat", "a", 2)
    assert expect("pass").run.output == "aa"
    assert executed == []
    assert expect("pass", mode="live").run.output == "aa"
    assert executed == ["a"]


@each_kind
def test_each_kind_of_agent_is_recorded_and_replayed(fn):
    agent = replaykit.agent(fn)

    assert record(agent, "a").output == expect("pass", agent=agent).run.output == "aa"


@pytest.mark.parametrize("outermost", [False, True])
@pytest.mark.parametrize("kind", [lambda fn: fn, classmethod, staticmethod])
def test_a_method_is_a_tool_without_its_receiver(kind, outermost):
    def find(self, key):
        executed.append(key)
        return key.upper()

    fn = functools.wraps(lambda key: None)(lambda key: find(None, key))
    fn = fn if kind is staticmethod else find

    class Client:
        get = replaykit.tool(kind(fn)) if outermost else kind(replaykit.tool(fn))

    [call] = record(replaykit.agent(lambda message: Client().get("a"))).tool_calls
    executed.clear()

    assert call.args == {"key": "a"}
    assert (expect("pass").run.output, executed) == ("A", [])


def test_a_tool_can_be_pickled_by_name():
    assert pickle.loads(pickle.dumps(top_level)) is top_level


def test_ignored_arguments_and_framework_contexts_stay_out_of_the_recording():
    class RunContext:
        pass

    @replaykit.tool(ignore=["data"])
    def get_order(context, data, order):
        return data[order]

    agent = replaykit.agent(lambda message: get_order(RunContext(), {"A-1": "late"}, "A-1"))

    assert record(agent).tool_calls[0].args == {"order": "A-1"}
    expect("pass")


@pytest.mark.parametrize(
    ("decorate", "message"),
    [
        (lambda: replaykit.tool("name"), "takes a function"),
        (lambda: replaykit.tool(plain, effect="wirte"), "Did you mean 'write'"),
        (lambda: replaykit.tool(plain, ignore=["time"]), "Did you mean 'times'"),
        (lambda: replaykit.agent(dict), "takes a function"),
        (lambda: replaykit.agent(plain, histroy="text"), "Did you mean 'history'"),
        (lambda: replaykit.agent(plain, message="txt.body"), "Did you mean 'text'"),
        (lambda: replaykit.agent(plain, provide={"times": 3}), "not the value itself"),
        (lambda: replaykit.agent(plain, factory=3), "not the value itself"),
        (lambda: replaykit.agent(plain, factory=list), "only for a method"),
    ],
)
def test_a_wrong_option_is_named_at_once(decorate, message):
    with pytest.raises(replaykit.UsageError, match=message):
        decorate()


def test_two_tools_with_one_name_are_an_error():
    first, second = (replaykit.tool(fn, name="repeat") for fn in (plain, generator))

    with pytest.raises(replaykit.RecordingError, match="two tools are named 'repeat'"):
        record(replaykit.agent(lambda message: [first("a"), *second("a")]))


def test_values_and_exceptions_reach_the_caller_untouched():
    value, error = {"items": []}, LookupError("gone")

    @replaykit.tool
    def get(fails):
        if fails:
            raise error
        return value

    @replaykit.agent
    def support(message):
        with pytest.raises(LookupError) as raised:
            get(True)
        assert raised.value is error
        return get(False)

    assert support("production") is value
    with replaykit.record("story"):
        assert support("recording") is value


@each_decorator
def test_a_generator_still_takes_what_is_sent_and_thrown(decorate):
    @decorate
    def dialogue():
        try:
            yield (yield "first")
        except KeyError:
            yield "caught"
        return "end"

    def drive(message):
        stream = dialogue()
        heard = [next(stream), stream.send("echo"), stream.throw(KeyError())]
        with pytest.raises(StopIteration, match="end"):
            next(stream)
        return heard

    assert drive("production") == ["first", "echo", "caught"]
    assert record(replaykit.agent(drive)).output == ["first", "echo", "caught"]


@each_decorator
def test_an_async_generator_still_takes_what_is_sent_and_cleans_up(decorate):
    closed = []

    @decorate
    async def dialogue():
        try:
            yield (yield "first")
        finally:
            closed.append(True)

    async def drive(message):
        stream = dialogue()
        heard = [await anext(stream), await stream.asend("echo")]
        await stream.aclose()
        return [*heard, closed.pop()]

    assert finish(drive("production")) == ["first", "echo", True]
    assert record(replaykit.agent(drive)).output == ["first", "echo", True]


def test_a_fault_in_recording_is_logged_and_never_raised_into_the_agent(caplog):
    support = replaykit.agent(lambda message: {"text": "Hello"}, reply="txet")
    results = []

    with pytest.raises(replaykit.RecordingError, match="txet"):
        record(lambda message: results.append(support(message)))

    assert results == [{"text": "Hello"}]
    assert "recording failed" in caplog.text


def test_a_call_that_does_not_fit_the_agent_raises_its_own_type_error():
    with pytest.raises(TypeError, match="plain"), replaykit.record("story"):
        replaykit.agent(plain)()


def test_production_leaves_no_files(project):
    send_mail, sent = mail_tool()
    replaykit.agent(lambda message: send_mail(message))("a")

    assert sent == ["a"]
    assert [path.name for path in project.iterdir()] == ["pyproject.toml"]


def test_a_recording_leaves_out_other_threads_and_calls_between_turns():
    send_mail, sent = mail_tool()
    support = replaykit.agent(lambda message: send_mail(message))
    go = threading.Event()
    other = threading.Thread(target=lambda: go.wait(60) and support("production"))
    other.start()

    with replaykit.record("story") as recording:
        support("recorded")
        send_mail("between")
        go.set()
        other.join()

    assert sent == ["recorded", "between", "production"]
    assert [call.args for call in recording.run.tool_calls] == [{"to": "recorded"}]


def gathered(tool, keys):
    async def call(key):
        return tool(key)

    async def main():
        await asyncio.gather(*map(call, keys))

    asyncio.run(main())


def pooled(tool, keys):
    with ThreadPoolExecutor(1) as pool:
        list(pool.map(tool, keys))


def pooled_with_context(tool, keys):
    with ThreadPoolExecutor(1) as pool:
        for future in [pool.submit(contextvars.copy_context().run, tool, key) for key in keys]:
            future.result()


def threaded(tool, keys):
    threads = [threading.Thread(target=tool, args=[key]) for key in keys]
    for step in ("start", "join"):
        for thread in threads:
            getattr(thread, step)()


@pytest.mark.parametrize("together", [gathered, pooled, pooled_with_context, threaded])
def test_calls_made_together_form_a_batch_inside_which_order_is_free(together):
    get = replaykit.tool(lambda key: key.upper(), name="get")

    def agent_for(*batches):
        return lambda message: [together(get, keys) for keys in batches] and None

    golden = record(replaykit.agent(agent_for("ab", "c", "de")))

    assert [call.batch for call in golden.tool_calls] == [1, 1, 2, 3, 3]
    swapped = expect("pass", agent=agent_for("ba", "c", "ed")).run
    assert all(call.result == call.args["key"].upper() for call in swapped.tool_calls)
    expect("fail", agent=agent_for("c", "ab", "de"))


def test_calls_awaited_one_after_another_are_separate_batches():
    repeat = replaykit.tool(coroutine)

    @replaykit.agent
    async def support(message):
        await repeat("a")
        await asyncio.create_task(repeat("b"))
        await asyncio.to_thread(finish, repeat("c"))
        await asyncio.gather(repeat("d"), repeat("e"))

    golden = record(support)

    assert names(golden) == ["coroutine"] * 5
    assert [call.batch for call in golden.tool_calls] == [1, 2, 3, 4, 4]


def test_a_client_is_patched_after_a_test_runner_has_reset_the_finders():
    pytest.importorskip("botocore")
    code = """if True:
        import sys, replaykit
        finders, support = list(sys.meta_path), replaykit.agent(lambda message: "Hi")
        for name in ("first", "second"):
            sys.meta_path[:] = finders
            with replaykit.record(name):
                support("Hi")
        from botocore.httpsession import URLLib3Session
        print(hasattr(URLLib3Session.send, "__wrapped__"))
    """
    assert subprocess.check_output([sys.executable, "-W", "ignore", "-c", code]) == b"True\n"


def test_gathered_pool_jobs_are_one_batch_although_each_ends_at_once():
    class Prompt(concurrent.futures.ThreadPoolExecutor):
        def submit(self, *args):
            future = super().submit(*args)
            while not future.done():
                time.sleep(0.001)
            return future

    look_up = replaykit.tool(lambda number: "ok", name="look_up")

    @replaykit.agent
    async def support(message):
        with Prompt() as pool:
            submit = asyncio.get_running_loop().run_in_executor
            await asyncio.gather(*[submit(pool, look_up, number) for number in range(4)])

    with replaykit.record("story") as recording:
        asyncio.run(support("Go"))

    assert [call.batch for call in recording.scenario.golden.tool_calls] == [1] * 4
