"""The API as a customer uses it. Each `type: ignore` marks a mistake that mypy must catch."""

from collections.abc import AsyncIterator, Iterator
from typing import Literal, assert_type

import replaykit


@replaykit.tool
def lookup(order: str) -> float:
    return 49.9


@replaykit.tool(effect="read", ignore=["db"])
async def search(query: str, db: object = None) -> list[str]:
    return [query]


@replaykit.tool
def pages() -> Iterator[int]:
    yield 1


class Crm:
    def find(self, name: str) -> int:
        return 1


class Desk:
    @replaykit.agent(version="7", provide={"db": dict}, reply=lambda chunks: chunks[-1])
    async def chat(self, message: str, db: dict[str, int]) -> AsyncIterator[str]:
        yield message


@replaykit.agent
def support(message: str) -> str:
    return message


async def use() -> None:
    assert_type(lookup("A-1"), float)
    assert_type(await search("late"), list[str])
    assert_type(pages(), Iterator[int])
    assert_type(Desk().chat("Hi", {}), AsyncIterator[str])
    assert_type(replaykit.wrap(Crm(), effect={"find": "read"}).find("a"), int)
    assert_type(replaykit.wrap({"lookup": lookup})["lookup"]("A-1"), float)

    with replaykit.record("late-refund") as recording:
        assert_type(support("Hi"), str)
    assert_type(recording.run, replaykit.Run)

    report = replaykit.replay("late-refund", agent=support, mode="dry", trials=5)
    assert_type(report.accuracy, float)
    assert_type(report.trials[0].verdict.status, Literal["pass", "fail", "error"])
    assert_type(report.trials[0].diff, replaykit.Diff)
    assert_type(await replaykit.areplay(), replaykit.Report)

    golden = replaykit.load("late-refund").golden
    assert golden is not None
    assert_type(replaykit.evaluate(golden, replaykit.generate_criteria(golden)), replaykit.Verdict)


def misuse() -> None:
    lookup(1)  # type: ignore[arg-type]
    support()  # type: ignore[call-arg]
    replaykit.wrap(Crm()).fnid("a")  # type: ignore[attr-defined]
    replaykit.tool(effect="wirte")  # type: ignore[call-overload]
    replaykit.agent(histroy="messages")  # type: ignore[call-overload]
    replaykit.replay(mode="dyr")  # type: ignore[arg-type]
    replaykit.repaly()  # type: ignore[attr-defined]
