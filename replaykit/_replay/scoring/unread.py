"""Say what an old golden keeps its trials from seeing.

A trial reads its agent's results as the golden's were read, or a right run would fail the golden's
criteria. The first release read less than we do now, and a pass must not hide that.
"""

from collections.abc import Mapping

from replaykit._instrument.operations import ITEM_READS
from replaykit._instrument.streams import events_in
from replaykit._runs.model import Run
from replaykit._runs.values.tree import Typed
from replaykit.criteria._meaning.text import listed


def unread_notes(golden: Run, took_an_agent_whole: bool) -> list[str]:
    if golden.reading > 1 or not golden.turns or golden.turns[0].arguments is None:
        return []
    unread = []
    if took_an_agent_whole:
        unread.append("a whole agent is one tool, whose own calls were not checked")
    reply = golden.turns[0].reply
    if isinstance(reply, Typed) and reply.class_name.endswith(
        ("StreamingResponse", "SourceResponse")
    ):
        unread.append("the body of the streamed response was not run")
    elif isinstance(reply, str) and events_in([reply]):
        unread.append("what a tool's event says counts as the reply")
    # Not `record --again`, whose run is a trial, and so is read in the old way too.
    remedy = "Record it anew: replaykit record NAME --force"
    return [f"As in this old golden, {each}. {remedy}" for each in unread]


def overlooked_notes(overlooked: Mapping[str, bool], golden: Run | None) -> list[str]:
    """Of the operations on wrapped clients, each with whether the trial's guard blocks it."""
    if not overlooked:
        return []
    withheld, executed = [], []
    for name, is_blocked in sorted(overlooked.items()):
        if is_blocked and not name.endswith(ITEM_READS):
            withheld.append(name)
        else:
            executed.append(name)
    fates = []
    if withheld:
        fates.append(f"{listed(withheld)} did not execute")
    if executed:
        fates.append(f"{listed(executed)} executed")
    remedy = "To check one, name it in a criterion."
    if golden and golden.started:
        remedy = "Record it anew: replaykit record NAME --force"
    return [
        "This scenario holds no use of a wrapped client's items, properties or operators, so "
        f"none was checked: {', and '.join(fates)}. {remedy}"
    ]
