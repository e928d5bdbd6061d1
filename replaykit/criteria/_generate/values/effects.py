"""What each of a golden's tools does, by its declaration, its name, or else its use.

A name without a verb, such as `flight_status`, leaves the meaning to assume a write. The golden
often knows better: a tool that was only called to answer a question, and that brought data
back, is a read. That conclusion is written into the criteria, so no verdict depends on this.
"""

from replaykit._runs.model import Effect, Run
from replaykit._runs.values.tree import plain
from replaykit.criteria._evidence import Evidence
from replaykit.criteria._generate.values.cues import is_write_verb
from replaykit.criteria._generate.values.questions import Question
from replaykit.criteria._meaning.effects import hands_over, name_words
from replaykit.criteria._meaning.facts import facts_in
from replaykit.criteria._meaning.text import Text

_LONGEST_RECEIPT = 4
"""A result of no more words may only say that something was done."""


def effects_of(golden: Run) -> dict[str, Effect]:
    """The effect of each tool that the agent called or was offered, other than local ones."""
    evidence = Evidence(golden)
    evidence = evidence.assuming(dict.fromkeys(reads_by_use(evidence), "read"))
    called = [call.name for call in evidence.nested.calls]
    offered = [name for tool in golden.offered if (name := tool.wrapped_as)]
    if golden.started is None:  # In a transcript, nothing is wrapped.
        offered += [tool.name for tool in golden.offered if not tool.hosted]
    effects = {tool: evidence.nested.effect(tool) for tool in (*called, *offered, *golden.tools)}
    return {tool: effect for tool, effect in effects.items() if effect != "local"}


def reads_by_use(evidence: Evidence) -> list[str]:
    """The tools that are taken to write only for want of a verb, and that were used to look."""
    found = []
    for tool in dict.fromkeys(evidence.calls[index].name for index in evidence.calls_to(None)):
        if evidence.declared(tool) or tool in evidence.command_tools or hands_over(tool):
            continue
        if any(map(is_write_verb, name_words(tool))):
            continue
        if all(_is_a_look(evidence, index) for index in evidence.calls_to(tool)):
            found.append(tool)
    return found


def _is_a_look(evidence: Evidence, index: int) -> bool:
    """It was given only a search, or served only a question, and it brought something back."""
    call = evidence.calls[index]
    turn = evidence.run.turns[call.turn - 1]
    question = Question(turn.message or "")
    is_search = list(call.plain_args) in (["q"], ["query"]) and not question.commands
    if not question.only_asks and not (is_search and question.has_a_question_mark):
        return False
    result, given = Text(call.plain_result), Text(call.plain_args)
    if len(result.raw.split()) > _LONGEST_RECEIPT:
        return True
    figures = [fact.value for fact in facts_in(Text(plain(turn.reply)).raw) if fact.kind != "id"]
    return any(result.mentions(each) and not given.mentions(each) for each in figures)
