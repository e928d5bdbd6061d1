import asyncio
import threading

import pytest

import replaykit


@replaykit.tool
def get_stock(sku):
    return [3, 4]


def test_chunks_flow_as_produced_and_a_call_between_them_belongs_to_the_run():
    events = []

    @replaykit.agent
    async def streamer(message: str):
        yield "Looking. "
        events.append("call")
        yield f"There are {get_stock('A-1')[0]}."

    async def listen():
        async for chunk in streamer("How many?"):
            events.append(chunk)
            get_stock("the consumer's own")

    with replaykit.record("stream"):
        asyncio.run(listen())

    assert events == ["Looking. ", "call", "There are 3."]
    golden = replaykit.load("stream").golden
    assert [call.args for call in golden.tool_calls] == [{"sku": "A-1"}]
    assert golden.output == "Looking. There are 3."


def test_a_stream_closed_early_ends_once_as_partial_and_is_not_saved(project):
    @replaykit.agent
    def streamer(message: str):
        yield "one"
        yield "two"

    refused = pytest.raises(replaykit.RecordingError, match="turn 1 was cut short")
    with refused, replaykit.record("closed") as recording:
        stream = streamer("Count.")
        next(stream)
        stream.close()
        stream.close()

    assert [(turn.partial, turn.output) for turn in recording.run.turns] == [(True, "one")]
    assert not (project / "recordings").exists()


def test_a_tool_sees_all_of_an_iterator_argument():
    @replaykit.tool
    def get_total(numbers):
        return sum(numbers)

    @replaykit.agent
    def adder(message: str):
        return str(get_total(n for n in (1, 2, 3)))

    with pytest.warns(replaykit.ReplaykitWarning, match="numbers"), replaykit.record("sum"):
        assert adder("Add.") == "6"


def test_changing_a_list_affects_neither_the_recording_nor_the_next_trial():
    seen = []

    @replaykit.agent
    def meddler(skus: list):
        stock = get_stock(skus)
        seen.append((list(skus), list(stock)))
        skus.append("extra")
        stock.clear()
        return "done"

    with replaykit.record("meddle"):
        meddler(["A-1"])
    replaykit.replay("meddle", mode="dry", trials=2, concurrency=1).assert_passed()

    assert seen == [(["A-1"], [3, 4])] * 3
    [call] = replaykit.load("meddle").golden.tool_calls
    call.result.clear()
    assert (call.args, call.result) == ({"sku": ["A-1"]}, [3, 4])


def test_an_upload_is_replayed_from_a_fresh_copy_of_the_same_name(project):
    seen = []

    @replaykit.agent
    def reader(invoice):
        seen.append((invoice.name, invoice.read_bytes()))
        return "read"

    (invoice := project / "invoice.pdf").write_bytes(b"%PDF\xff")
    with replaykit.record("upload"):
        reader(invoice)
    invoice.unlink()
    replaykit.replay("upload").assert_passed()
    assert seen == [("invoice.pdf", b"%PDF\xff")] * 2


def test_an_input_that_cannot_be_stored_is_named_when_recording():
    @replaykit.agent
    def locker(message: str, guard):
        return "ok"

    with (
        pytest.warns(replaykit.ReplaykitWarning, match="the input guard .* provide="),
        replaykit.record("lock"),
    ):
        locker("Hi.", threading.Lock())


def test_an_undeclared_history_is_pointed_out():
    @replaykit.agent
    def parrot(message: str, earlier: list):
        return "A reply that is long enough to recognise."

    with (
        pytest.warns(replaykit.ReplaykitWarning, match='history="earlier"'),
        replaykit.record("history"),
    ):
        parrot("Again.", [parrot("Hi.", [])])


def test_a_block_with_no_turn_is_not_saved(project):
    with pytest.raises(replaykit.RecordingError, match="no turns"), replaykit.record("empty"):
        get_stock("A-1")
    assert not (project / "recordings").exists()
