"""Make criteria of a proposal, and hold them against the draft.

Both lists are tried on the golden's mutations. A harmful one that only the draft catches is a
fault, and the draft's criterion for it is put back. Any other loss is allowed, since to let go of
accidents is the point of refining, but it is noted for the user.
"""

from collections.abc import Iterator, Sequence

from attrs import evolve, field, frozen

from replaykit._authoring.refining.answers import Proposal
from replaykit._authoring.refining.case import Case
from replaykit._runs.model import Effect, Run, all_calls
from replaykit._runs.values.paths import leaves, lookup
from replaykit._runs.values.tree import Plain, text_of
from replaykit.criteria import AnyOf, Consent, Criterion, NoOtherWrites
from replaykit.criteria._criterion import is_dry_only, is_pure, tools_in
from replaykit.criteria._generate.values.cues import is_amount
from replaykit.criteria._meaning.commands import command_effect, command_language
from replaykit.criteria._meaning.effects import hands_over, is_identifier, name_words
from replaykit.criteria._meaning.facts import facts_in
from replaykit.criteria._meaning.text import Text, listed, times
from replaykit.criteria._meaning.version1 import word_set
from replaykit.criteria._rules.values import named_values
from replaykit.criteria._strength.mutations import Mutation, mutations_of

_RECIPIENTS = word_set(
    "account assignee bcc cc channel payee receiver recipient recipients to user username"
)
_MOST_LOSSES = 5


@frozen(kw_only=True)
class Refinement:
    """What came of an answer. Nothing has been written."""

    criteria: list[Criterion]
    """The generated criteria from now on. The user's own are not among them."""
    reasons: list[tuple[Criterion, str]] = field(factory=list)
    effects: dict[str, Effect] = field(factory=dict)
    """The guesses that the model has corrected."""
    faults: list[str] = field(factory=list)
    """What was wrong with the answer, and so was not taken over."""
    notes: list[str] = field(factory=list)
    """What the user has to hear: reclassified calls, what now passes, where the draft stays."""
    is_answered: bool = True
    """False if the model gave nothing of use, so that the criteria are the draft."""


def mutations_caught_by_draft(case: Case) -> list[Mutation]:
    draft = list(filter(is_pure, [*case.own, *case.generated]))
    return [m for m in mutations_of(case.golden) if m.is_serious and m.is_caught_by(draft)]


def checked(proposal: Proposal, case: Case, mutations: Sequence[Mutation]) -> Refinement:
    """*mutations* are those that the draft catches."""
    faults = list(proposal.faults)
    if proposal.is_empty:
        return Refinement(criteria=list(case.generated), faults=faults, is_answered=not faults)
    strict_ban, ban = _bans(proposal, case, faults)
    reads = [tool for tool, effect in proposal.effects.items() if effect == "read"]
    fixed = [c for c in case.fixed if not (isinstance(c, Consent) and c.tool in reads)]
    others = [each for each in (*case.own, *fixed) if is_pure(each) and not is_dry_only(each)]
    harmless = [case.evidence.calls[index] for index in proposal.harmless]
    owed = [m for m in mutations if not any(m.call is call for call in harmless)]

    criteria, notes = list(proposal.criteria), list(_reclassified(proposal, case))
    named = Text([list(named_values(each._rules())) for each in criteria])
    for mutation in owed:
        if not _is_harmful(mutation, case.golden, named):
            continue
        if mutation.is_caught_by([*criteria, *ban, *others]):
            continue
        faults.append(f"A run would pass in which {mutation.description}.")
        stronger = [c for c in (*case.open.values(), *strict_ban) if mutation.is_caught_by([c])]
        for criterion in stronger[:1]:
            notes.append(f"The draft was stronger here, and stays: {criterion}")
            if isinstance(criterion, NoOtherWrites):
                ban = strict_ban
            else:
                criteria.append(criterion)

    lost = [each for each in owed if not each.is_caught_by([*criteria, *ban, *others])]
    notes += [f"A run now passes in which {each.description}." for each in lost[:_MOST_LOSSES]]
    if len(lost) > _MOST_LOSSES:
        notes.append(f"So do {len(lost) - _MOST_LOSSES} more, which `replaykit check` lists.")
    reasons = list(proposal.reasons)
    if ban != strict_ban:
        notes += _allowances(strict_ban[0], ban[0])
        reasons.append((ban[0], proposal.ban_reason))
    return Refinement(
        criteria=[*criteria, *ban, *fixed],
        reasons=reasons,
        effects=proposal.effects if ban else {},
        faults=faults,
        notes=notes,
    )


def _bans(
    proposal: Proposal, case: Case, faults: list[str]
) -> tuple[list[NoOtherWrites], list[NoOtherWrites]]:
    """The draft's ban with the corrected effects, and that as the model has widened it.

    Each is a list of one, or is empty where the user has taken the ban out or made it their own.
    """
    if case.ban is None:
        return [], []
    strict = _with_effects(case.ban, proposal.effects, case)
    if proposal.ban is None:
        return [strict], [strict]

    # More calls make sense for these. An allowance for any other tool would be a blank cheque.
    flexible = {*case.command_tools, *strict.repeatable}
    flexible.update(case.evidence.calls[index].name for index in proposal.harmless)
    for criterion in proposal.criteria:
        if isinstance(criterion, AnyOf):
            flexible |= tools_in(criterion)
    allow = dict(strict.allow)
    for tool, count in proposal.ban.allow.items():
        if count <= allow.get(tool, 0) or tool in strict.reads:
            continue
        if tool in flexible:
            allow[tool] = count
        else:
            faults.append(f"{tool} may not write more often than it does in the golden.")
    operations = strict.operations
    if operations is not None:
        operations = tuple(sorted({*operations, *(proposal.ban.operations or ())}))
    wide = evolve(strict, allow=allow, operations=operations)
    return [strict], [wide]


def _with_effects(ban: NoOtherWrites, effects: dict[str, Effect], case: Case) -> NoOtherWrites:
    reads = [tool for tool in ban.reads if tool not in effects]
    writes = [tool for tool in ban.writes if tool not in effects]
    allow = dict(ban.allow)
    for tool, effect in effects.items():
        if effect == "read":
            reads.append(tool)
            allow.pop(tool, None)
            continue
        writes.append(tool)
        if count := max(len(run.calls_to(tool)) for run in case.correct_runs.values()):
            allow[tool] = count
    return evolve(ban, allow=allow, reads=tuple(reads), writes=tuple(writes))


def _allowances(strict: NoOtherWrites, wide: NoOtherWrites) -> Iterator[str]:
    for tool, count in wide.allow.items():
        if count > strict.allow.get(tool, 0):
            yield f"{tool} may now write {times(count)}, where it was {strict.allow.get(tool, 0)}."
    if added := [each for each in wide.operations or () if each not in (strict.operations or ())]:
        yield f"A program may now also write through {listed(added)}."


def _reclassified(proposal: Proposal, case: Case) -> Iterator[str]:
    for index, reason in proposal.harmless.items():
        why = f" ({reason.rstrip('.')})" if reason else ""
        yield f"The model takes {case.evidence.title(index)} for a read{why}."
    for effect in ("read", "write"):
        if tools := [tool for tool, its in proposal.effects.items() if its == effect]:
            yield f"The model takes {listed(tools)} to {effect}, against our guess."


def _is_harmful(mutation: Mutation, golden: Run, named: Text) -> bool:
    """Nothing is done, or a write is dropped, doubled, or has another id, amount or recipient.

    *named* has the values that the model's criteria spell out.
    """
    call = mutation.call
    if call is None or hands_over(call.name):
        return mutation.kind == "idle"
    if mutation.kind == "repeated":
        return command_effect(call) is None  # Another run may need two commands for one.
    if mutation.kind == "dropped":
        return True
    before = {id(each) for each in all_calls(golden)}
    [altered] = [each for each in all_calls(mutation.run) if id(each) not in before]
    for path, value in leaves(call.plain_args):
        wrong = lookup(altered.plain_args, path)
        if wrong == value:
            continue
        name = next((part for part in reversed(path.split(".")) if not part.isdigit()), "")
        if command_effect(call) and command_language(name, text_of(value)) != "sql":
            # A script can look up what this one spells out, but not what the user said. If it gives
            # a record's name and its id, one of them is left, so the criteria need only name it.
            asked = Text([turn.plain_input for turn in golden.turns])
            if not all(map(named.mentions, _keys_lost(asked.raw, value, wrong))):
                return True
        elif _keys_lost(text_of(value), value, wrong) or _is_key_name(name):
            return True
    return False


def _keys_lost(source: str, value: Plain, wrong: Plain) -> list[Plain]:
    """The ids, addresses and numbers of *source* that a value has, and its mutation has not."""
    keys = [fact.value for fact in facts_in(source) if fact.kind in ("id", "address", "number")]
    before, after = Text(value), Text(wrong)
    return [key for key in keys if before.mentions(key) and not after.mentions(key)]


def _is_key_name(name: str) -> bool:
    return is_identifier(name) or is_amount(name) or not _RECIPIENTS.isdisjoint(name_words(name))
